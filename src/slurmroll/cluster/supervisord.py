"""A daemon under supervisord, through XML-RPC: supervisorctl takes 175 ms a call."""

import http.client
import socket
import time
import xmlrpc.client
from base64 import b64encode
from contextlib import closing, suppress
from typing import Any, Literal
from urllib.parse import unquote, urlsplit
from xml.parsers.expat import ExpatError

from slurmroll.cluster.interface import ServiceStatus
from slurmroll.errors import Fault, PassingFault

STATES: dict[str, Literal["running", "stopping", "stopped"]] = {
    "STARTING": "running",
    "RUNNING": "running",
    "STOPPING": "stopping",
    "STOPPED": "stopped",
}
_SHUTTING_DOWN, _BAD_NAME, _ALREADY_STARTED, _NOT_RUNNING = 6, 10, 60, 70
_MISSING = "service_missing"
_LOGS = ("tailProcessStdoutLog", "tailProcessStderrLog")
_POLL_SECONDS = 0.004
_RESIGNAL_SECONDS = 0.1
_OUTPUT_BYTES = 4000


class SupervisedService:
    """An `optional` program that supervisord does not know counts as stopped."""

    def __init__(self, name: str, url: str, timeout: float, *, optional: bool = False) -> None:
        self._name = name
        self._url = urlsplit(url)
        self._timeout = timeout
        self._optional = optional
        self._log_sizes: dict[str, int] = {}  # when we last started it

    def status(self) -> ServiceStatus:
        try:
            info = self._call("getProcessInfo")
        except Fault as fault:
            if self._optional and fault.code == _MISSING:
                return ServiceStatus("stopped")
            raise
        instance = f"{info['pid']}@{info['start']}" if info["pid"] else ""
        return ServiceStatus(STATES.get(info["statename"], "failed"), instance)

    def start(self) -> None:
        state = self.status().state
        if state == "stopping":
            self.stop()  # supervisord ignores a start until then
        if state != "running":
            with suppress(Fault):
                self._log_sizes = {log: self._call(log, 0, 0)[1] for log in _LOGS}
        self._call("startProcess", False, harmless=_ALREADY_STARTED)

    def set_enabled(self, enabled: bool) -> None:
        """Only supervisord's own file can say that, with `autostart`."""

    def stop(self) -> None:
        if self._optional and self.status().state == "stopped":
            return
        # Its own waiting moves in ticks of up to a second, but each call makes it look at once.
        self._call("stopProcess", False, harmless=_NOT_RUNNING)
        began = signalled = time.monotonic()
        while (info := self._call("getProcessInfo"))["statename"] == "STOPPING":
            now = time.monotonic()
            if now - began > self._timeout:
                message = f"{self._name} did not stop within {self._timeout:g} s"
                raise PassingFault("service_timeout", message)
            if info["now"] - info["start"] <= 2 and now - signalled > _RESIGNAL_SECONDS:
                # A signal that arrives between supervisord's fork and exec is lost.
                self._call("signalProcess", "TERM", harmless=_NOT_RUNNING)
                signalled = now
            time.sleep(_POLL_SECONDS)

    def recent_output(self) -> str:
        parts = []
        for log in _LOGS:
            with suppress(Fault):
                text, size, _ = self._call(log, 0, _OUTPUT_BYTES)
                earlier = self._log_sizes.get(log, 0)
                new = size - earlier if size >= earlier else size  # a smaller log was rotated
                parts.append(text.encode()[-new:].decode(errors="ignore") if new else "")
        with suppress(Fault):
            parts.append(self._call("getProcessInfo")["spawnerr"])
        return "\n".join("\n".join(parts).strip().splitlines()[-20:])

    def _call(self, method: str, *args: str | int, harmless: int | None = None) -> Any:
        command = f"supervisor.{method}({self._name})"
        try:
            request = xmlrpc.client.dumps((self._name, *args), f"supervisor.{method}")
            return xmlrpc.client.loads(self._post(request))[0][0]
        except xmlrpc.client.Fault as fault:
            if fault.faultCode == harmless:
                return None
            if fault.faultCode == _BAD_NAME:
                message = f"supervisord has no program {self._name}; add it to its configuration"
                raise Fault(_MISSING, message, command=command) from None
            kind = PassingFault if fault.faultCode == _SHUTTING_DOWN else Fault
            message = f"supervisord refused {command}: {fault.faultString}"
            raise kind(
                "service_refused", message, command=command, output=fault.faultString
            ) from None
        except (OSError, http.client.HTTPException, xmlrpc.client.Error, ExpatError) as error:
            kind = Fault if isinstance(error, PermissionError) else PassingFault
            place = self._url.netloc.rpartition("@")[2] or self._url.path
            message = f"cannot reach supervisord at {place}: {error}"
            raise kind("supervisord_unreachable", message, command=command) from error

    def _post(self, request: str) -> bytes:
        headers = {"Content-Type": "text/xml"}
        if self._url.username:
            login = unquote(f"{self._url.username}:{self._url.password or ''}")
            headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        with closing(self._connection()) as connection:
            connection.request("POST", "/RPC2", request.encode(), headers)
            response = connection.getresponse()
            if response.status == http.HTTPStatus.UNAUTHORIZED:
                raise PermissionError("it wants another user name or password")
            return response.read()

    def _connection(self) -> http.client.HTTPConnection:
        url = self._url
        if url.scheme == "unix":
            return _UnixConnection(url.path, self._timeout)
        if url.scheme == "http" and url.hostname:
            return http.client.HTTPConnection(url.hostname, url.port, timeout=self._timeout)
        raise Fault("bad_service_url", "supervisord's url must start with unix:// or http://")


class _UnixConnection(http.client.HTTPConnection):
    def __init__(self, path: str, timeout: float) -> None:
        super().__init__("localhost", timeout=timeout)
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(self._path)
