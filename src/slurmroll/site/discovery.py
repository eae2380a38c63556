"""Filling in what a site file leaves out, from this machine's files and never from a network."""

import os
import re
import socket
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from slurmroll.aws import identity
from slurmroll.errors import Refused
from slurmroll.site.model import Site
from slurmroll.slurm.syntax import Line, logical_lines, read_lines

NVIDIA_SMI = Path("/usr/bin/nvidia-smi")  # ParallelCluster's own test for the driver

_OLD_KEYS = {"controlmachine": "controladdr", "backupcontroller": "backupaddr"}
_HOST_AND_ADDRESS = re.compile(r"([\w.:-]+)(?:\(([\w.:-]+)\))?", re.ASCII)


class ControllerHost(NamedTuple):
    name: str
    address: str | None

    def __str__(self) -> str:
        return f"{self.name}({self.address})" if self.address else self.name

    @property
    def is_this_machine(self) -> bool:
        """By the names under which slurmctld itself agrees to start."""
        own = socket.gethostname()
        return self.name in (own, own.partition(".")[0], "localhost")


def completed(site: Site) -> Site:
    """With the head node's name, address and GPU driver. Raises `Refused` rather than guess."""
    given = site.parallelcluster
    if site.simulator or is_unconfigured(site):
        return site
    found: dict[str, object] = {}
    if given.head_hostname is None or given.head_ip is None:
        host = _head_node(site)
        found |= {"head_hostname": host.name, "head_ip": given.head_ip or host.address}
    if given.gpu_driver is None:
        # Nodes that have GPUs keep them: losing a GRES would end their jobs.
        found["gpu_driver"] = NVIDIA_SMI.exists() or _nodes_have_gpus(site.slurm.conf)
    # The accounting database is named after the stack, whatever we call the cluster.
    if (stack := identity.stack_name(site)) != site.cluster:
        site = site.model_copy(update={"aws": site.aws.model_copy(update={"stack_name": stack})})
    return site.model_copy(update={"parallelcluster": given.model_copy(update=found)})


def is_unconfigured(site: Site) -> bool:
    """Whether Slurm awaits a first submission. ParallelCluster never leaves it so."""
    return not site.services.clustermgtd and not os.access(site.slurm.conf, os.F_OK)


def controller_hosts(conf: Path) -> list[ControllerHost]:
    """The primary first."""
    pairs = _pairs(conf, {"slurmctldhost", *_OLD_KEYS, *_OLD_KEYS.values()})
    old = dict(pairs)
    texts = [text for key, text in pairs if key == "slurmctldhost"] or [
        str(ControllerHost(old[name], old.get(address)))
        for name, address in _OLD_KEYS.items()
        if name in old
    ]
    matches = filter(None, map(_HOST_AND_ADDRESS.fullmatch, texts))
    return [ControllerHost(match[1], match[2]) for match in matches]


def slurm_cluster_name(conf: Path) -> str | None:
    return dict(_pairs(conf, {"clustername"})).get("clustername")


def serves_files(conf: Path) -> bool:
    """Whether slurmctld hands its configuration to the nodes that ask."""
    parameters = dict(_pairs(conf, {"slurmctldparameters"})).get("slurmctldparameters", "")
    return "enable_configless" in parameters.lower()


def _head_node(site: Site) -> ControllerHost:
    conf, named = site.slurm.conf, site.parallelcluster.head_hostname
    hosts = controller_hosts(conf)
    if named:
        return next((host for host in hosts if host.name == named), ControllerHost(named, None))
    remedy = "set parallelcluster.head_hostname and head_ip in the site file"
    if not hosts:
        raise Refused("head_node_unknown", f"{conf} has no SlurmctldHost line; {remedy}")
    if not hosts[0].is_this_machine:
        raise Refused(
            "not_the_head_node",
            f"{conf} names {hosts[0].name} as the controller, and this is {socket.gethostname()}; "
            f"run this there, or {remedy}",
        )
    return hosts[0]


def _nodes_have_gpus(conf: Path) -> bool:
    gres = (text for key, text in _pairs(conf, {"nodename"}) if key == "gres")
    return any(item.startswith("gpu") for text in gres for item in text.split(","))


def _pairs(conf: Path, kinds: Collection[str]) -> list[tuple[str, str]]:
    return [(key.lower(), text) for line in _lines(conf, kinds) for key, text in line.pairs]


def _lines(conf: Path, kinds: Collection[str]) -> list[Line]:
    """Only lines of these kinds, so that a worker still starts when the others are broken."""
    wanted = re.compile(rf"include\s+\S+$|({'|'.join(kinds)})\s*=", re.IGNORECASE)

    def read(path: str) -> str | None:
        try:
            text = Path(path).read_text(errors="replace")
        except FileNotFoundError:
            return None if path == str(conf) else ""
        except OSError as error:
            raise Refused("unreadable", f"cannot read {path}: {error.strerror}") from None
        kept = {number: line for number, line in logical_lines(text) if wanted.match(line)}
        return "\n".join(kept.get(number, "") for number in range(1, max(kept, default=0) + 1))

    return read_lines(str(conf), read)[0]
