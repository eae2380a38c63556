"""Serving the API."""

import logging
import resource
import socket
from pathlib import Path
from types import FrameType

import uvicorn

from slurmroll.errors import Refused
from slurmroll.wire.connection import is_loopback
from slurmroll_apps.api.app import App
from slurmroll_apps.logs import log_as_json_if_asked


def run_api(
    redis_url: str,
    *,
    address: str,
    port: int,
    tls: tuple[Path, Path] | None,
    plain_http: bool,
    flower_url: str,
    rate: int,
) -> None:
    """Serve until SIGTERM or Ctrl-C. `tls` is the certificate and its key."""
    if not (tls or plain_http or is_loopback(address)):
        raise Refused(
            "tls_needed",
            f"{address or 'every interface'} is not loopback, so tokens would cross the network "
            "in clear: give --tls-cert and --tls-key, or --plain-http if a proxy adds TLS",
        )
    if not flower_url.startswith(("http://", "https://")):
        raise Refused("bad_flower_url", "Flower's URL starts with http:// or https://")
    # Each stream holds two sockets, and the usual soft limit is 1,024.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    if not log_as_json_if_asked():
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("uvicorn.access").setLevel(logging.INFO)

    config = uvicorn.Config(
        App(redis_url, flower_url, rate),
        ssl_certfile=tls and tls[0],
        ssl_keyfile=tls and tls[1],
        log_config=None,
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=5,
    )
    try:
        config.load()
    except OSError as error:
        raise Refused("bad_certificate", f"cannot use --tls-cert and --tls-key: {error}") from None
    listener = _listen(address, port)
    host = f"[{address}]" if ":" in address else address
    scheme, port = "https" if tls else "http", listener.getsockname()[1]
    print(f"The API is at {scheme}://{host}:{port}", flush=True)
    _Server(config).run([listener])


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Streams would hold the exit up. A signal is no failure, so it is not raised again."""
        assert isinstance(self.config.app, App)
        self.config.app.stopping.set()
        self.should_exit = True


def _listen(address: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        listener = socket.create_server((address, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        raise Refused("cannot_listen", f"cannot listen on {address}:{port}: {error}") from error
    # Inherited by each connection. Without it, a body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
