"""The machines that slurm.conf and slurmdbd.conf name."""

import re
from collections.abc import Iterator, Mapping

from slurmroll.dialects.plain.checks import at
from slurmroll.dialects.plain.names import PLACEHOLDER_NODE, is_host_name
from slurmroll.documents import refusal
from slurmroll.documents.tree import quote
from slurmroll.errors import Refused
from slurmroll.revision import Address, Hosts
from slurmroll.slurm import hostlist
from slurmroll.slurm.conf import NodeSpec, SlurmConf

_NAME_AND_ADDRESS = re.compile(r"([^(]*)(?:\((.*)\))?", re.DOTALL)
_ITSELF = ("localhost", "127.0.0.1", "::1")


def hosts_of(conf: SlurmConf, slurmdbd: Mapping[str, str] | None) -> Hosts:
    """Raises `Refused`. `slurmdbd` holds the settings of slurmdbd.conf, if there is one."""
    controllers = dict(_controllers(conf))
    if not controllers:
        raise refusal(conf.paths[0], None, "missing_key", "SlurmctldHost is required")
    nodes = dict(_nodes(conf))
    known = nodes | controllers
    databases = dict(_databases(conf, slurmdbd, controllers, known)) if slurmdbd is not None else {}
    known |= databases
    for name in (*known, *known.values()):
        if not is_host_name(name):
            raise refusal(conf.paths[0], None, "bad_name", f"{quote(name)} is not a host's name")
    return Hosts(
        controllers=tuple(controllers),
        compute=hostlist.fold(nodes),
        database=hostlist.fold(databases),
        everyone=hostlist.fold(known),
        addresses={name: Address(host=found) for name, found in known.items() if found != name},
    )


def _controllers(conf: SlurmConf) -> Iterator[tuple[str, str]]:
    settings = conf.settings
    for text in filter(None, settings.get("slurmctldhost", "").split("\n")):
        match = _NAME_AND_ADDRESS.fullmatch(text)
        # A list names machines of which one runs it at a time, as ControlMachine's does.
        name = match[1].partition(",")[0] if match else text
        yield name, (match and match[2]) or name
    if "slurmctldhost" not in settings:
        for key, address in (("controlmachine", "controladdr"), ("backupcontroller", "backupaddr")):
            if name := settings.get(key, "").partition(",")[0]:
                yield name, settings.get(address, name)


def _nodes(conf: SlurmConf) -> Iterator[tuple[str, str]]:
    by_line: dict[NodeSpec, None] = dict.fromkeys(conf.nodes.values())
    for spec in by_line:
        if spec.values.get("state", "").upper() in ("CLOUD", "FUTURE", "EXTERNAL"):
            continue
        names = hostlist.expand(spec.line.pairs[0][1])
        key = "NodeAddr" if "nodeaddr" in spec.values else "NodeHostname"
        try:
            addresses = hostlist.expand(spec.values.get(key.lower(), "")) or names
        except hostlist.HostlistError as error:
            raise spec.line.refusal("bad_host_list", str(error)) from None
        if len(addresses) == 1:
            addresses *= len(names)
        if len(addresses) < len(names):
            message = f"{key} lists {len(addresses)} hosts for {len(names)} nodes"
            raise Refused.because([at(spec.line, "bad_host_list", message)])
        yield from (
            pair for pair in zip(names, addresses, strict=False) if pair[0] != PLACEHOLDER_NODE
        )


def _databases(
    conf: SlurmConf,
    slurmdbd: Mapping[str, str],
    controllers: Mapping[str, str],
    known: Mapping[str, str],
) -> Iterator[tuple[str, str]]:
    candidates = (slurmdbd.get("dbdhost"), conf.settings.get("accountingstoragehost"))
    head = next(iter(controllers))
    primary = next((name for name in candidates if name and name not in _ITSELF), head)
    for name in filter(None, (primary, slurmdbd.get("dbdbackuphost"))):
        same = (other for other in (*controllers, *known) if _alike(name, other, known[other]))
        if found := next(same, None):
            yield found, known[found]
        else:
            address = slurmdbd.get("dbdaddr", name) if name == primary else name
            yield name, name if address in (*_ITSELF, "0.0.0.0") else address


def _alike(name: str, other: str, its_address: str) -> bool:
    """One file may have the short name where the other has the full one."""
    return name in (other, its_address, other.partition(".")[0]) or name.startswith(f"{other}.")
