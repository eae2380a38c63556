"""The HTTP API, its tokens and the console. Only `tokens` works without the `api` extra."""

from importlib.util import find_spec


def is_installed() -> bool:
    return all(map(find_spec, ("fastapi", "jinja2", "python_multipart", "uvicorn")))
