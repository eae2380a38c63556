"""Health reports: reading them, and deciding which nodes to repair."""
