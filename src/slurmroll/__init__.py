"""Changes live Slurm clusters safely."""
