"""The commands. Each imports Redis, Celery or a dialect only when it runs."""
