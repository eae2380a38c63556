"""The worker's Celery consumer."""

import time
from typing import Any

from celery.worker.consumer import Consumer

_EVENT_DELAY = 0.1  # seconds


class BatchingConsumer(Consumer):
    """Tells Flower about several tasks at once.

    Celery would publish three events for each step, and hold the next step up for each of them.
    """

    hub: Any
    event_dispatcher: Any
    _flush_at = 0.0

    def on_send_event_buffered(self) -> None:  # type: ignore[override]
        if (now := time.monotonic()) >= self._flush_at:
            self._flush_at = now + _EVENT_DELAY
            self.hub.call_later(_EVENT_DELAY, self._flush)

    def _flush(self) -> None:
        if self.event_dispatcher:
            self.event_dispatcher.flush()
