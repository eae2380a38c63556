"""What the head node's own disk holds: revisions, snapshots and the commit."""
