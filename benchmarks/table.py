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
            *(self.work, self._amount(self.ours)),
            *(f"{self.baseline_name}: {self._amount(self.baseline)}", f"{ratio:.2f}", verdict),
        )
        return f"| {' | '.join(cells)} |"

    def _amount(self, value):
        return f"{value:,.0f} {self.unit}" if value >= 100 else f"{value:.3g} {self.unit}"
