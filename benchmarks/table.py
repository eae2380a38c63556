"""One line of the benchmark table."""

from dataclasses import dataclass

HEADER = "| Work | Ours | Baseline | Ratio | At most |\n|---|---|---|---|---|"


@dataclass(frozen=True)
class Row:
    work: str
    ours: float
    baseline_name: str
    baseline: float
    target: float | None = None
    unit: str = "s"

    def __str__(self):
        ratio = self.ours / self.baseline
        verdict = f"{self.target:g}{', **missed**' * (ratio > self.target)}" if self.target else ""
        cells = (
            *(self.work, f"{self.ours:.3g} {self.unit}"),
            *(f"{self.baseline_name}: {self.baseline:.3g} {self.unit}", f"{ratio:.2f}", verdict),
        )
        return f"| {' | '.join(cells)} |"
