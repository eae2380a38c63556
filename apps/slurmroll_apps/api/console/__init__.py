"""The console: pages made on the server, from the same client as everything else."""
