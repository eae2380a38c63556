"""The lines for nodes, node sets, partitions and GRES."""

from slurmroll.dialects.openhpc.facts import Facts
from slurmroll.dialects.openhpc.hardware import detects_gpus, hardware_of
from slurmroll.dialects.openhpc.lines import host_lists, line, merged, value_of
from slurmroll.dialects.openhpc.schema import Entry, Group
from slurmroll.dialects.openhpc.source import Source, groups_of
from slurmroll.dialects.plain.names import PLACEHOLDER_NODE
from slurmroll.documents.tree import KeyPath
from slurmroll.slurm import hostlist

Placed = dict[str, KeyPath | None]  # each line, once, with the entry behind it


class Layout:
    def __init__(self, source: Source, facts: Facts, *, on_debian: bool) -> None:
        # Debian's slurmctld gives it that state anyway, after 10 s of looking the name up.
        self._placeholder = f"NodeName={PLACEHOLDER_NODE}" + " State=FUTURE" * on_debian
        self._source, self._facts = source, facts
        self._described: dict[str, dict[str, str]] = {}
        self._gres_names: set[str] = set()
        self.slurm: Placed = {
            f"NodeName={host}": ("login_only_nodes",) for host in source.login_hosts
        }
        self.gres: Placed = {f"AutoDetect={source.variables.gres_autodetect}": ("gres_autodetect",)}
        if source.is_old:
            self._from_partitions()
        else:
            self._from_nodegroups()

    @property
    def gres_types(self) -> str:
        return ",".join(sorted(self._gres_names))

    def _from_partitions(self) -> None:
        for path, partition in self._source.partitions():
            nodes = []
            for at, group in groups_of(path, partition):
                hosts, values = self._define(at, group)
                self.slurm |= {line({"NodeName": names}, values): at for names in host_lists(hosts)}
                nodes += host_lists(self._source.members(group)) + self._extra_nodes(at, group)
            self._partition(path, partition, nodes)
        self.slurm[self._placeholder] = None

    def _from_nodegroups(self) -> None:
        for path, group in self._source.groups():
            hosts, values = self._define(path, group)
            node_set = _node_set(group.name)
            if hosts:
                # A node that lost the node set's feature would drop out of its partitions.
                own = [values.pop(key) for key in list(values) if key.lower().startswith("feature")]
                features = ",".join([node_set, *group.features, *own])
                named = {"NodeName": ",".join(host_lists(hosts)), "Features": features}
                self.slurm[line(named, values)] = path
            self.slurm[f"NodeSet={node_set} Feature={node_set}"] = path
        self.slurm[self._placeholder] = None
        for path, partition in self._source.partitions():
            names = (partition.name,) if partition.nodegroups is None else partition.nodegroups
            self._partition(path, partition, list(map(_node_set, names)))

    def _define(self, path: KeyPath, group: Group) -> tuple[list[str], dict[str, str]]:
        """The group's hosts that have no line yet, and the values for theirs."""
        members = self._source.members(group)
        values = self._values(path, group) if members else {}
        hosts = [host for host in members if host not in self._described]
        unlike = [host for host in members if self._described.get(host, values) != values]
        if unlike and self._source.is_old:
            message = f"{hostlist.fold(unlike)[:200]} keep what an earlier group says about them"
            self._source.note(path, "described_twice", message, "warning")
        self._described |= dict.fromkeys(hosts, values)
        self._gres_lines(path, group, hosts)
        return hosts, dict(values)

    def _values(self, path: KeyPath, group: Group) -> dict[str, str]:
        source = self._source
        hardware = hardware_of(source, path, group, self._facts)
        multiplier = group.ram_multiplier or source.variables.ram_multiplier
        memory = group.ram_mb or (hardware.memory * multiplier if hardware else None)
        detected = hardware.gpus if hardware and detects_gpus(source, group) else None
        measured = {
            "State": "UNKNOWN",
            "RealMemory": str(int(memory)) if memory else None,
            "Sockets": str(hardware.sockets) if hardware else None,
            "CoresPerSocket": str(hardware.cores) if hardware else None,
            "ThreadsPerCore": str(hardware.threads) if hardware else None,
        }
        gres = ",".join(item.conf for item in group.gres) or detected
        return merged(measured, group.node_params, {"Gres": gres} if gres else {})

    def _gres_lines(self, path: KeyPath, group: Group, hosts: list[str]) -> None:
        self._gres_names.update(item.conf.partition(":")[0] for item in group.gres)
        everywhere = self._source.variables.gres_autodetect
        if (group.gres_autodetect or everywhere) == "nvml":
            self._gres_names.add("gpu")
        lists = host_lists(hosts)
        for names in lists if self._source.is_old else filter(None, [",".join(lists)]):
            start = {"NodeName": names, "AutoDetect": group.gres_autodetect}
            if not group.gres and group.gres_autodetect not in (None, everywhere):
                self.gres[line(start)] = path
            for item in group.gres:
                name, kind, _ = item.conf.split(":")
                self.gres[line(start, {"Name": name, "Type": kind, "File": item.file})] = path

    def _extra_nodes(self, path: KeyPath, group: Group) -> list[str]:
        names = []
        for index, node in enumerate(group.extra_nodes):
            at = (*path, "extra_nodes", index)
            if name := value_of(node, "NodeName"):
                self.slurm[line({"NodeName": name}, node)] = at
                names.append(name)
            else:
                self._source.note(at, "missing_key", "needs a NodeName")
        return names

    def _partition(self, path: KeyPath, partition: Entry, nodes: list[str]) -> None:
        values = {
            "PartitionName": partition.name,
            "Default": partition.default,
            "MaxTime": partition.maxtime or self._source.variables.job_maxtime,
            "State": "UP",
            "Nodes": ",".join(dict.fromkeys(nodes)),
        }
        self.slurm[line(values, partition.partition_params)] = path


def _node_set(nodegroup: str) -> str:
    return f"nodegroup_{nodegroup}"
