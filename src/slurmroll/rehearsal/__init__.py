"""Tries a candidate configuration before anything live changes."""
