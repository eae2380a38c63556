"""The replacement of outdated nodes, which takes as long as their jobs do."""
