"""The breaker, which stops repairs when so many nodes fail that the reports are in doubt."""

from pydantic import BaseModel, ConfigDict, Field

from slurmroll.health.settings import BreakerSettings


class Breaker(BaseModel):
    model_config = ConfigDict(defer_build=True)

    tripped_at: float | None = None
    reason: str = ""
    taken: dict[str, float] = Field(default_factory=dict)  # since the last reset, by node

    @property
    def is_open(self) -> bool:
        return self.tripped_at is not None

    def admit(
        self, wanted: set[str], out: set[str], among: int, settings: BreakerSettings, now: float
    ) -> None:
        """Count all of `wanted`, or trip and count none.

        Nodes that are still `out` keep counting, so that a slow storm trips it too.
        """
        self.taken = {
            node: at for node, at in self.taken.items() if node in out or now - at < settings.window
        }
        total, limit = len(wanted.union(self.taken)), settings.limit(among)
        if total > limit:
            self.tripped_at = now
            self.reason = f"{total} of {among} nodes were reported faulty, and the limit is {limit}"
        else:
            self.taken |= dict.fromkeys(wanted, now)
