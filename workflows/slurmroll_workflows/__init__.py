"""Which steps run in what order, their dispatch and their recovery."""
