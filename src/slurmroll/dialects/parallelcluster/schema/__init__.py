"""Every key of the configuration, with its type and its default."""
