"""The site file, which describes one head node."""
