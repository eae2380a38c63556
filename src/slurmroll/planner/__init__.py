"""Compares a revision with the last successful one and with the live cluster."""
