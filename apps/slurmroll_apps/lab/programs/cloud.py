"""The lab's stand-in for EC2: each machine is a slurmd in namespaces of its own.

It reads lines of `VERB HOSTLIST` from a FIFO:

    resume     boot, for Slurm's ResumeProgram
    replace    end any machine, boot another, and return the node to service once it has joined
    adopt      boot as if long ago, for the static nodes of a new lab
    terminate  end the machine and its jobs
"""

import ipaddress
import math
import os
import re
import subprocess
import threading
import time
from pathlib import Path

REQUESTS = Path("/run/lab/cloud")
NODE_SCRIPT = Path(__file__).with_name("node.sh")
NAMESPACES = ("--net", "--pid", "--uts", "--time", "--fork", "--kill-child", "--mount-proc")
LONG_AGO = 600


class Instance(threading.Thread):
    def __init__(self, node: str, address: ipaddress.IPv4Address, verb: str) -> None:
        super().__init__(daemon=True)
        self.node, self.address, self.verb = node, address, verb
        self.ended = threading.Event()

    def run(self) -> None:
        # Slurm waits for a boot later than its request, and may round a boot time down by 1 s.
        earliest = math.floor(time.time()) + 2 - (LONG_AGO if self.verb == "adopt" else 0)
        host_boot = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        offset = math.ceil(earliest - host_boot + 0.01)
        contact = (f"NodeAddr={self.address}", f"NodeHostName={self.node}")
        while scontrol("update", f"NodeName={self.node}", *contact) is None:
            if self.ended.wait(0.05):
                return
        if self.ended.wait(host_boot + offset + 0.01 - time.time()):
            return
        with self.boot(offset) as machine:
            if self.verb == "replace":
                self.return_to_service(earliest)
            self.ended.wait()
            machine.kill()

    def boot(self, offset: int) -> subprocess.Popen[bytes]:
        # The same on every boot, or the head node's ARP entry would be stale.
        mac = f"02:00:{self.address.packed.hex(':')}"
        unshare = ["unshare", *NAMESPACES, f"--boottime={-offset}"]
        script = ["bash", str(NODE_SCRIPT), self.node, str(self.address), mac]
        machine = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", *unshare, *script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        assert machine.stdin and machine.stdout
        machine.stdout.readline()
        cable = f"name node{machine.pid} up master nodes type veth peer eth0 netns {machine.pid}"
        subprocess.run(["ip", "link", "add", *cable.split()], check=True)
        machine.stdin.write(b"\n")
        return machine

    def return_to_service(self, earliest: int) -> None:
        while not self.ended.wait(0.1):
            start = re.search(r"SlurmdStartTime=(\d+)", scontrol("show", "node", self.node) or "")
            if start and int(start[1]) >= earliest:
                scontrol("update", f"NodeName={self.node}", "State=RESUME")
                return


def scontrol(*args: str) -> str | None:
    env = {**os.environ, "SLURM_TIME_FORMAT": "%s"}
    done = subprocess.run(["scontrol", *args], capture_output=True, text=True, env=env)
    return None if done.returncode else done.stdout


def main() -> None:
    head = ipaddress.IPv4Address(os.environ["LAB_ADDRESS"])
    addresses: dict[str, ipaddress.IPv4Address] = {}
    instances: dict[str, Instance] = {}
    # Opened for writing too, so that it never reaches its end.
    for request in os.fdopen(os.open(REQUESTS, os.O_RDWR)):
        verb, hostlist = request.split()
        print(f"{time.time():.3f} {verb} {hostlist}", flush=True)
        for node in (scontrol("show", "hostnames", hostlist) or "").split():
            if previous := instances.pop(node, None):
                previous.ended.set()
            if verb == "terminate":
                continue
            if node not in addresses:
                addresses[node] = head + 1 + len(addresses)
                with Path("/etc/hosts").open("a") as hosts:
                    hosts.write(f"{addresses[node]} {node}\n")
            instances[node] = Instance(node, addresses[node], verb)
            instances[node].start()


if __name__ == "__main__":
    main()
