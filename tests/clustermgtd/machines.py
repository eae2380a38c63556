"""machines.py IDS SLOW_BOOT: inside a lab, gives each of moto's instances a slurmd.

A node's instance id is left in the directory IDS. While SLOW_BOOT exists, no boot finishes.
"""

import re
import subprocess
import sys
import time
from pathlib import Path

import boto3

CLOUD = Path("/run/lab/cloud")


def assigned_nodes():
    """By instance id. Empty while slurmctld is down."""
    argv = ["scontrol", "--all", "--oneliner", "show", "node"]
    shown = subprocess.run(argv, capture_output=True, text=True).stdout
    pairs = re.findall(r"^NodeName=(\S+) .* InstanceId=(i-\w+)", shown, re.MULTILINE)
    return {instance: node for node, instance in pairs}


def running_instances(ec2):
    found = ec2.describe_instances(Filters=[{"Name": "instance-state-name", "Values": ["running"]}])
    return {item["InstanceId"] for group in found["Reservations"] for item in group["Instances"]}


def main(ids, slow_boot):
    ec2 = boto3.client("ec2")
    booted = {}
    while True:
        assigned, running = assigned_nodes(), running_instances(ec2)
        for instance in booted.keys() - running:
            CLOUD.write_text(f"terminate {booted.pop(instance)}\n")
        for instance in (assigned.keys() & running) - booted.keys():
            if not slow_boot.exists():
                (ids / assigned[instance]).write_text(instance)
                # As on a real static node, the boot ends with the node resuming itself.
                CLOUD.write_text(f"replace {assigned[instance]}\n")
                booted = {old: node for old, node in booted.items() if node != assigned[instance]}
                booted[instance] = assigned[instance]
        time.sleep(0.5)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
