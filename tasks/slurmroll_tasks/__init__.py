"""One module per step of an update, and the Celery wrapper that they share."""
