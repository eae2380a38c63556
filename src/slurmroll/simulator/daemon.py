"""What the service manager knows of a daemon."""

from abc import ABC, abstractmethod
from collections import deque
from typing import Literal

from slurmroll.cluster.interface import ServiceStatus


class Daemon(ABC):
    def __init__(self) -> None:
        self.state: Literal["running", "stopped", "failed"] = "stopped"
        self.instance = 0
        self.enabled = True
        self.output: deque[str] = deque(maxlen=20)

    @abstractmethod
    def _began(self) -> None: ...

    @abstractmethod
    def _ended(self, cleanly: bool) -> None: ...

    def status(self) -> ServiceStatus:
        return ServiceStatus(self.state, str(self.instance) if self.state == "running" else "")

    def start(self) -> None:
        if self.state != "running":
            self.state = "running"
            self.instance += 1
            self.output.clear()
            self._began()

    def stop(self) -> None:
        if self.state == "running":
            self._ended(cleanly=True)
        self.state = "stopped"

    def set_enabled(self, enabled: bool) -> None:
        self.enabled = enabled

    def die(self, last_words: str) -> None:
        if self.state == "running":
            self._ended(cleanly=False)
            self.state = "failed"
            self.output.extend(last_words.splitlines())

    def _still_runs(self, instance: int) -> bool:
        return self.state == "running" and self.instance == instance
