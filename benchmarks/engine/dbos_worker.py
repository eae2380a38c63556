"""Runs a DBOS workflow of seven steps for each line of standard input, and prints its seconds."""

import sys
import time
from pathlib import Path

from dbos import DBOS

from benchmarks.engine.probe import fourth_step

directory = Path(sys.argv[1])


@DBOS.step()
def step(number):
    if number == 3:
        fourth_step(directory)


@DBOS.workflow()
def chain():
    for number in range(7):
        step(number)


DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{directory}/dbos.sqlite"})
DBOS.launch()
for _ in sys.stdin:
    began = time.perf_counter()
    chain()
    print(time.perf_counter() - began, flush=True)
