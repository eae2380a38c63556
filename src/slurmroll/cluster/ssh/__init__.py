"""Real hosts: a visit becomes a shell script, which OpenSSH carries."""
