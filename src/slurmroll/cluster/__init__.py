"""What slurmroll operates: the interface, and its implementation for a real head node."""
