"""From the JSON that `--json` prints to the lines that a person reads."""
