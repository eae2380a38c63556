"""Each dialect turns one kind of input into a revision."""
