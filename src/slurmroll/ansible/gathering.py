"""Asking hosts for their facts, which happens only for a group of which none are known."""

import shlex
from collections import Counter
from typing import Any

from slurmroll.ansible.running import Ansible
from slurmroll.dialects.openhpc import checks
from slurmroll.dialects.openhpc.facts import GPU_FACT, Facts, kept
from slurmroll.dialects.openhpc.hardware import detects_gpus, lack, lacking_facts
from slurmroll.dialects.openhpc.source import Source
from slurmroll.errors import Refused
from slurmroll.findings import has_errors
from slurmroll.revision import Document, Inventory

_SETUP = "gather_subset=!all,hardware,network"
_GPU_QUERY = "#!/bin/sh\nnvidia-smi --query-gpu=name --format=csv,noheader 2>/dev/null\n"


def gather(ansible: Ansible, inventory: Inventory, known: Facts) -> Facts:
    """A host that does not answer is passed over. Raises `Refused` if none of a group does."""
    source = Source(Document(name=inventory.name, text=inventory.evaluated))
    groups = [group for _, group in lacking_facts(source, known)]
    checks.check(source)
    if not groups or has_errors(source.findings):
        return {}
    hosts = [host for group in groups for host in source.members(group)]
    answers = ansible.ask(hosts, "setup", _SETUP)
    facts = {host: found for host, answer in answers.items() if (found := kept(answer))}
    detected = (group for group in groups if detects_gpus(source, group))
    if with_gpus := [host for group in detected for host in source.members(group) if host in facts]:
        # A script, since Ansible does not print a command's result as JSON.
        script = shlex.quote(str(ansible.write("gpus.sh", _GPU_QUERY)))
        answers |= ansible.ask(with_gpus, "ansible.builtin.script", script)
        for host in with_gpus:
            if "rc" in (answer := answers.get(host, {})):
                facts[host][GPU_FACT] = _gres(answer)
    for path, group in lacking_facts(source, known | facts):
        host = source.members(group)[0]
        why = " ".join(str(answers.get(host, {}).get("msg", "no answer")).split())[:300]
        source.note(path, "facts_missing", f"{lack(source, group)} ({host}: {why}); pass --facts")
    if has_errors(source.findings):
        raise Refused.because(source.findings)
    return facts


def _gres(answer: dict[str, Any]) -> str:
    """A model's type is its second word: `NVIDIA H200 NVL` is an H200."""
    names = answer.get("stdout", "").splitlines() if answer["rc"] == 0 else []
    models = Counter(name.split()[:2][-1] for name in names if name.strip())
    return ",".join(f"gpu:{model}:{count}" for model, count in models.items())
