"""Each figure is a ratio of medians, measured beside its baseline in the same run."""
