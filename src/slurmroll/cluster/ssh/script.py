"""The script for a visit, and the meaning of what it prints."""

import re
import shlex
import stat
from base64 import b64decode, b64encode
from collections.abc import Collection, Iterator
from functools import cache
from hashlib import sha256
from pathlib import Path
from urllib.parse import urlsplit

from slurmroll.cluster import supervisord, systemd
from slurmroll.cluster.hosts import (
    Act,
    Control,
    DaemonState,
    Entry,
    MakeDirectory,
    Remove,
    Seen,
    SetAccess,
    Unseen,
    Visit,
    Write,
)
from slurmroll.cluster.interface import FileState
from slurmroll.errors import Fault, PassingFault
from slurmroll.revision import DaemonName
from slurmroll.site.model import Services, ServiceSettings, Site

_LARGEST_FILE = 64 * 2**20
_ANSWER = re.compile(r"^@slurmroll (\w+) ?(.*)$", re.MULTILINE)
_PASSING = re.compile(r"No space left|quota exceeded|Stale file|Input/output|timed out|Resource")
_MISSING = re.compile(r"Unit .* not found|Unit file .* does not exist|no such process")
_ENABLED = {"enabled": True, "disabled": False, "enabled-runtime": False, "masked": False}
_LOG_SETTINGS = {"slurmctld": "SlurmctldLogFile", "slurmd": "SlurmdLogFile", "slurmdbd": "LogFile"}
_UNDECODABLE = "surrogateescape"


class Scripts:
    """For one round of visits, in which each content is encoded and kept once."""

    def __init__(self, site: Site, known: Collection[str]) -> None:
        self._site = site
        self._contents: dict[str, str] = {}  # by digest
        self._encoded = cache(lambda content: b64encode(_bytes(content)).decode())
        self._decoded = cache(lambda text: b64decode(text).decode(errors=_UNDECODABLE))
        self._digest = cache(self._remember)
        self._known = [self._digest(content) for content in set(known)]

    def script(self, visit: Visit) -> bytes:
        """Raises `Fault` for a path or an owner that no host could have."""
        written = (self._digest(act.state.content) for act in visit.acts if isinstance(act, Write))
        variables = {
            "known": " ".join([*self._known, *written]) if visit.files else "",
            "etc": self._site.slurm.etc_dir,
            "largest": _LARGEST_FILE,
            # So that a daemon that never listens is reported before the visit runs out of time.
            "patience": max(1, int(self._site.timing.command / 2)),
            "properties": f"{systemd.PROPERTIES},UnitFileState",
        }
        lines = [
            *(f"{name}={shlex.quote(str(value))}" for name, value in variables.items()),
            " && ".join(shlex.join(["act", *self._words(act)]) for act in visit.acts),
            *(shlex.join(["look", *words]) for _, words in self._looks(visit)),
            "say end",
        ]
        # In braces, so that a script that was cut short does nothing.
        return _bytes("{}{{\n{}\n}} </dev/null\n".format(_verbs(), "\n".join(lines)))

    def result(self, host: str, visit: Visit, printed: str) -> Seen | Unseen | None:
        """None if the script did not run to its end."""
        answers = _ANSWER.findall(printed)
        if not answers or answers.pop()[0] != "end":
            return None
        done = sum(word == "done" for word, _ in answers)
        fault = None
        if done < len(visit.acts):
            fault = _fault(host, visit.acts[done], _text(answers[done][1]))
        looks = answers[done + bool(fault) :]
        for (subject, _), (word, text) in zip(self._looks(visit), looks, strict=True):
            if word == "blind":
                return Unseen(f"cannot look at {subject}: {_text(text)}", refused=True)
        texts = (text for _, text in looks)
        return Seen(
            {path: self._file(next(texts)) for path in visit.files},
            {path: _entry(next(texts)) for path in visit.entries},
            {name: self._daemon(name, next(texts)) for name in visit.daemons},
            done,
            fault,
        )

    def _words(self, act: Act) -> list[str]:
        match act:
            case Write(path, state):
                access = _access(state.owner, state.group, state.mode)
                return ["write", _path(path), *access, self._encoded(state.content)]
            case Remove(path):
                return ["remove", _path(path)]
            case MakeDirectory(path):
                return ["make_directory", _path(path)]
            case SetAccess(path, owner, group, mode):
                return ["set_access", _path(path), *_access(owner, group, mode)]
            case Control(verb, daemon):
                manager, *service = self._service(daemon)
                if verb in ("enable", "disable"):
                    return [f"{manager}_{verb}", *service]
                socket = "unix" if daemon == "munge" else "tcp"
                return [verb, manager, *service, socket, _LOG_SETTINGS.get(daemon, "")]

    def _looks(self, visit: Visit) -> Iterator[tuple[str, list[str]]]:
        yield from ((path, ["file", _path(path)]) for path in visit.files)
        yield from ((path, ["entry", _path(path)]) for path in visit.entries)
        for daemon in visit.daemons:
            manager, *service = self._service(daemon)
            yield daemon, [f"{manager}_show", *service]

    def _service(self, daemon: DaemonName) -> list[str]:
        settings = settings_of(self._site.services, daemon)
        login, _, _ = urlsplit(settings.url).netloc.rpartition("@")
        url = settings.url.replace(f"{login}@", "", 1) if login else settings.url
        return [settings.manager, settings.name or daemon, url]

    def _remember(self, content: str) -> str:
        digest = sha256(_bytes(content)).hexdigest()
        self._contents[digest] = content
        return digest

    def _file(self, text: str) -> FileState | None:
        if not (entry := _entry(text)):
            return None
        body = text.split("/", 6)[6]
        content = self._contents[body[1:]] if body[0] == "#" else self._decoded(body[1:])
        return FileState(content, entry.owner, entry.group, entry.mode)

    def _daemon(self, daemon: DaemonName, text: str) -> DaemonState:
        if settings_of(self._site.services, daemon).manager == "supervisord":
            name, _, instance = text.partition(" ")
            if name == "MISSING":
                return DaemonState("missing")
            return DaemonState(supervisord.STATES.get(name, "failed"), instance)
        unit = dict(re.findall(r"(\w+)=(\S*)", text))
        if unit["LoadState"] == "not-found":
            return DaemonState("missing")
        status = systemd.status_of(unit)
        return DaemonState(status.state, status.instance, _ENABLED.get(unit["UnitFileState"]))


def settings_of(services: Services, daemon: DaemonName) -> ServiceSettings:
    own: ServiceSettings | None = getattr(services, daemon)
    return own or services.slurmctld.model_copy(update={"name": None})


@cache
def _verbs() -> str:
    return Path(__file__).with_name("host.sh").read_text()


def _path(path: str) -> str:
    if not re.fullmatch(r"/[^\0\n]*", path):
        raise Fault("bad_path", f"{path!r} is not an absolute path on one line")
    return path


def _access(owner: str | None, group: str | None, mode: int | None) -> list[str]:
    owners = (owner or "") + (f":{group}" if group else "")
    # With fewer digits, chmod would leave a directory's set-group-ID bit.
    return [owners, "" if mode is None else f"{mode:05o}"]


def _entry(text: str) -> Entry | None:
    if not text:
        return None
    raw_mode, uid, gid, _, owner, group = text.split("/", 6)[:6]
    mode = int(raw_mode, 16)
    owner, group = uid if owner == "UNKNOWN" else owner, gid if group == "UNKNOWN" else group
    return Entry(owner, group, stat.S_IMODE(mode), stat.S_ISDIR(mode))


def _fault(host: str, act: Act, output: str) -> Fault:
    kind = PassingFault if _PASSING.search(output) else Fault
    lines = output.splitlines() or ["it exited and printed nothing"]
    # Daemons log harmless errors on their way up.
    cause = max(reversed(lines), key=lambda line: ("fatal" in line, "error:" in line.lower()))
    if isinstance(act, Control):
        code = "service_missing" if _MISSING.search(output) else "service_failed"
        return kind(code, f"on {host}, {act.daemon} does not {act.verb}: {cause}", output=output)
    code = "unknown_owner" if re.search("invalid (user|group)", output) else "file_error"
    return kind(code, f"on {host}, cannot change {act.path}: {cause}", output=output)


def _bytes(text: str) -> bytes:
    return text.encode(errors=_UNDECODABLE)


def _text(encoded: str) -> str:
    return b64decode(encoded).decode(errors="replace").strip()
