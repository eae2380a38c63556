"""The HTTP API, its tokens and the console. Only `tokens` works without the `api` extra."""
