"""Measures for how long slurmctld answers nothing. It runs inside the lab.

One line of standard input starts the listening. The next ends it, and prints the seconds of
silence before the old process had exited, and the rest.
"""

import select
import socket
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

from slurmroll_apps.lab.headnode import SLURMCTLD_PID_FILE

PAUSE = 0.01
SHORTEST_SILENCE = 0.05  # two answers in a row are closer than this


def answers(address):
    # Slurm's clients sleep for a second when they are refused, which would blur the end.
    with socket.socket() as probe:
        if probe.connect_ex(address):
            return False
    # Unlike a ping, this needs the controller's locks.
    return subprocess.run(["scontrol", "show", "partition"], capture_output=True).returncode == 0


def listen(address):
    heard, is_over = [time.perf_counter()], False
    old, stopping = Path("/proc", Path(SLURMCTLD_PID_FILE).read_text().strip()), None
    while True:
        if stopping is None and not old.exists():
            stopping = time.perf_counter() - heard[-1]
        is_over = is_over or bool(select.select([sys.stdin], [], [], PAUSE)[0])
        if answers(address):
            heard.append(time.perf_counter())
            if is_over:
                gaps = (later - earlier for earlier, later in pairwise(heard))
                return stopping, sum(gap for gap in gaps if gap > SHORTEST_SILENCE) - stopping
        elif is_over:
            time.sleep(PAUSE)


def main():
    shown = subprocess.check_output(["scontrol", "show", "config"], text=True).splitlines()
    port = next(line.split()[-1] for line in shown if line.startswith("SlurmctldPort"))
    address = ("127.0.0.1", int(port.partition("-")[0]))
    while sys.stdin.readline():
        print(flush=True)
        seconds = listen(address)
        sys.stdin.readline()
        print(*seconds, flush=True)


if __name__ == "__main__":
    main()
