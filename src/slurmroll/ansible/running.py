"""Running `ansible` with the site's own configuration, vault passwords included."""

import json
import os
import re
import shutil
import subprocess
import sys
from base64 import b64decode
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from slurmroll.documents import refusal
from slurmroll.errors import Refused

TIMEOUT = 1800

_ENVIRONMENT = {
    # What it prints holds secrets, so no log or callback of the site's may see it.
    "ANSIBLE_LOG_PATH": os.devnull,
    "ANSIBLE_LOAD_CALLBACK_PLUGINS": "false",
    "ANSIBLE_CALLBACK_RESULT_FORMAT": "json",
    "ANSIBLE_NO_LOG": "false",
    "ANSIBLE_VERBOSITY": "0",
    "ANSIBLE_FORCE_COLOR": "false",
    "ANSIBLE_NOCOLOR": "true",
    "ANSIBLE_DEPRECATION_WARNINGS": "false",
    "ANSIBLE_BECOME_ASK_PASS": "false",
    "ANSIBLE_BECOME": "false",
    # By default it passes over a file that it cannot parse, whose nodes would then be removed.
    "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true",
    "PYTHONWARNINGS": "ignore",
}
_PRINTED = re.compile(r'"msg": "slurmroll:([A-Za-z0-9+/=]*)"')
_ANSWER = re.compile(
    r"^(\S+) \| (?:SUCCESS|CHANGED|FAILED!?|UNREACHABLE!?) => (?=\{)", re.MULTILINE
)
_ABOUT_OUR_QUERY = re.compile(
    r"Task failed: .*? value for 'msg': |\[WARNING\]: [\w ]+ reserved name\W+omit\W*(omit)?"
)
_ORIGIN = re.compile(r"^Origin: (/.+?):(\d+)(?::\d+)?$", re.MULTILINE)
_EXCERPT = re.compile(r"\s*(\d+ |\d+$|\^|\.\.\.$|<<<|Origin: <)")


@dataclass(frozen=True)
class Ansible:
    inventory: Path
    scratch: Path  # a private folder

    def evaluate(self, host: str, template: str, variables: Mapping[str, Any]) -> str:
        """What the template gives for this host, which is not contacted."""
        printed = f"slurmroll:{{% filter b64encode %}}{template}{{% endfilter %}}"
        extra = self.write("extra.json", json.dumps({**variables, "slurmroll_printed": printed}))
        done = self._run(host, "-m", "debug", "-a", "msg={{slurmroll_printed}}", "-e", f"@{extra}")
        if match := _PRINTED.search(done.stdout):
            return b64decode(match[1]).decode(errors="replace")
        raise self._failure(done)

    def ask(self, hosts: list[str], module: str, arguments: str) -> dict[str, dict[str, Any]]:
        """Each host's answer to a module, or why there is none. This does contact them."""
        limit = self.write("limit", "\n".join(hosts))
        done = self._run("all", "--limit", f"@{limit}", "-m", module, "-a", arguments)
        if not (answers := _answers(done.stdout)):
            raise self._failure(done)
        return answers

    def export(self) -> dict[str, Any]:
        """Groups and hosts with their own variables, unevaluated. Empty if Ansible will not say."""
        arguments = ("--list", "--export", "--playbook-dir", ".")
        try:
            return dict(json.loads(self._run(*arguments, name="ansible-inventory").stdout))
        except ValueError:
            return {}

    def write(self, name: str, text: str) -> Path:
        (self.scratch / name).write_text(text)
        return self.scratch / name

    def set_defaults(self, variables: Mapping[str, Any]) -> None:
        """As the first of the inventories, they yield to whatever the site sets."""
        self.write("defaults.json", json.dumps({"all": {"vars": variables}}))

    def set_facts(self, facts: Mapping[str, Any]) -> None:
        """In files: before ansible-core 2.19, a number that passes through a template is text."""
        (self.scratch / "host_vars").mkdir()
        for host, own in facts.items():
            self.write(f"host_vars/{host}.json", json.dumps(own))

    def _run(self, *arguments: str, name: str = "ansible") -> subprocess.CompletedProcess[str]:
        places = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
        if (program := shutil.which(name, path=places)) is None:
            message = f"is read as an Ansible inventory, and `{name}` is not on PATH"
            raise refusal(str(self.inventory), None, "no_ansible", message)
        sources = ("-i", self.scratch / "defaults.json", "-i", self.inventory.absolute())
        try:
            return subprocess.run(
                [program, *sources, *arguments],
                env=os.environ | _ENVIRONMENT,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=TIMEOUT,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise refusal(str(self.inventory), None, "ansible_failed", str(error)) from None

    def _failure(self, done: subprocess.CompletedProcess[str]) -> Refused:
        said = [str(answer.get("msg", "")) for answer in _answers(done.stdout).values()]
        if not any(said):
            # It quotes the lines around a fault, and those may be a vault's.
            text = re.sub(
                r"(?s)The offending line appears to be:.*", "", done.stderr or done.stdout
            )
            said = [line for line in text.splitlines() if not _EXCERPT.match(line)]
        why = re.sub(r"(?s)\{%.*%\}", "", " ".join(" ".join(said).split()))[-1500:]
        why = _ABOUT_OUR_QUERY.sub("", why)
        if "vault secret" in why.lower() or "decrypt" in why.lower():
            why += " Name the password's file in ansible.cfg or ANSIBLE_VAULT_PASSWORD_FILE."
        elif re.search(r"'ansible_\w+'", why):
            why += " Facts that the inventory itself uses must come with --facts."
        places = _ORIGIN.findall(done.stdout + done.stderr)
        own = [place for place in places if not Path(place[0]).is_relative_to(self.scratch)]
        file, line = (own[-1][0], int(own[-1][1])) if own else (str(self.inventory), None)
        return refusal(file, line, "ansible_failed", f"Ansible says: {why}")


def _answers(output: str) -> dict[str, dict[str, Any]]:
    decode = json.JSONDecoder().raw_decode
    return {match[1]: decode(output, match.end())[0] for match in _ANSWER.finditer(output)}
