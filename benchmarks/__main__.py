"""Prints the benchmark table. Run it on a quiet machine, as root: `make bench`."""

import argparse
from statistics import median

from benchmarks.updates import measure

# (nodes, kind of update): at most this many times the floor
TARGETS = {(1_000, "restart"): 2, (10_000, "restart"): 2, (1_000, "unchanged"): 0.25}
WORK = {"restart": "add a node", "unchanged": "no change"}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[1_000, 10_000])
    parser.add_argument(
        "--slurm", nargs="+", choices=["22.05", "24.11"], default=["22.05", "24.11"]
    )
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--steps", action="store_true", help="also print each step's median")
    options = parser.parse_args()

    print(
        "| Slurm | Nodes | Update | Time | Floor | Ratio | Target |\n|---|---|---|---|---|---|---|"
    )
    for slurm in options.slurm:
        for nodes in options.nodes:
            timings = measure(nodes, slurm, options.rounds)
            for kind, work in WORK.items():
                target = TARGETS.get((nodes, kind)) if slurm == "22.05" else None
                cells = (
                    *(slurm, f"{nodes:,}", work, f"{median(getattr(timings, kind)):.3f} s"),
                    *(f"{median(timings.floor):.3f} s", f"{timings.ratio(kind):.2f}", target or ""),
                )
                print(f"| {' | '.join(map(str, cells))} |", flush=True)
            if options.steps:
                print(
                    ", ".join(
                        f"{name} {median(s) * 1000:.0f} ms" for name, s in timings.steps.items()
                    )
                )


main()
