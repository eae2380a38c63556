"""One change for many clusters, in waves."""
