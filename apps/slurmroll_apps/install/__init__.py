"""`slurmroll init --install`: the site file, the units and a private Redis."""
