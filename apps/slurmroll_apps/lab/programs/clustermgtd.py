"""clustermgtd.py MAPPING HEARTBEAT FLEET_STATUS: does to Slurm what ParallelCluster's does."""

import json
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

CLOUD = Path("/run/lab/cloud")
LOOP_SECONDS = 0.5
REPLACEMENT_SECONDS = 30
REASON = "Static node maintenance: unhealthy node is being replaced"


def slurm(*argv: str) -> str:
    return subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True).stdout


def is_unhealthy(flags: set[str]) -> bool:
    if flags & {"powering_up", "powering_down", "power_down", "completing"}:
        return False
    return bool(flags & {"down", "powered_down"}) or {"drain", "idle"} <= flags


def replace_unhealthy(static_nodes: str, replacing: dict[str, float]) -> None:
    columns = "NodeList: ,StateComplete:"
    rows = slurm("sinfo", "-a", "-h", "-N", "-n", static_nodes, "-O", columns).splitlines()
    for node, state in dict(row.split() for row in rows).items():
        if not is_unhealthy(set(state.split("+"))):
            replacing.pop(node, None)
        elif time.time() - replacing.get(node, 0) > REPLACEMENT_SECONDS:
            print(f"replacing {node}, which is {state}", flush=True)
            slurm("scontrol", "update", f"NodeName={node}", "State=DOWN", f"Reason={REASON}")
            CLOUD.write_text(f"replace {node}\n")
            replacing[node] = time.time()


def keep_inactive(queues: list[str]) -> None:
    for row in slurm("sinfo", "-a", "-h", "-o", "%R %a").splitlines():
        queue, state = row.split()
        if queue in queues and not state.startswith("inact"):
            slurm("scontrol", "update", f"PartitionName={queue}", "State=INACTIVE")


def main(mapping_file: Path, heartbeat: Path, fleet_status: Path) -> None:
    # Like the real one, it reads the mapping once and forgets its replacements when restarted.
    mapping: dict[str, str] = json.loads(mapping_file.read_text())
    replacing: dict[str, float] = {}
    ranges = ",".join(mapping.values()).split(",")
    static_nodes = ",".join(nodes for nodes in ranges if "-st-" in nodes)
    while True:
        try:
            status = json.loads(fleet_status.read_text())["status"]
            if status == "STOPPED":
                keep_inactive(list(mapping))
            elif status in ("RUNNING", "PROTECTED") and static_nodes:
                replace_unhealthy(static_nodes, replacing)
            elif status in ("RUNNING", "PROTECTED"):
                slurm("scontrol", "ping")
            heartbeat.write_text(datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S.%f%z"))
        except subprocess.CalledProcessError as error:
            print(f"no heartbeat: {error}", flush=True)
        time.sleep(LOOP_SECONDS)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
