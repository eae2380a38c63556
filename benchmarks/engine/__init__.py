"""The engine beside DBOS."""
