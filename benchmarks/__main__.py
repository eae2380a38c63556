"""Prints the benchmark table. Run it on a quiet machine, as root: `make bench`."""

import argparse
from importlib import import_module

from benchmarks.table import HEADER

PARTS = (
    "updates",
    "engine",
    "hosts",
    "status",
    "interfaces",
    "scaling",
    "rollouts",
    "health",
    "load",
)
MODULES = {"engine": "benchmarks.engine.race"}  # its package is also the peer's, and stays light


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--rounds", type=int, default=11)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")

    print(HEADER)
    for part in options.parts or PARTS:
        for row in import_module(MODULES.get(part, f"benchmarks.{part}")).rows(options.rounds):
            print(row, flush=True)


main()
