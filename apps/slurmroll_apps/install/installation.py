"""Each part is looked at and then put right, so a second run changes nothing."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from redis import RedisError

from slurmroll.cluster.files import LocalFiles
from slurmroll.cluster.interface import FileState
from slurmroll.errors import Refused
from slurmroll.findings import Finding
from slurmroll.site.checks import check_site
from slurmroll.site.model import Site
from slurmroll.store.connection import connect
from slurmroll_apps import api
from slurmroll_apps.install import machine, shipped
from slurmroll_apps.install.site_file import PRIVATE_REDIS
from slurmroll_apps.install.units import Unit, systemctl

_SETTINGS = Path("/etc/slurmroll")
_REDIS_CONF = _SETTINGS / "redis.conf"
_FLOWER_LOGIN = _SETTINGS / "flower-login"
# pip writes every module anew, so this one dates them all.
_CODE_AND_VARIABLES = (Path(__file__), _SETTINGS / "environment")
_FLOWER_PORT, _API_PORT = 5555, 8080


class Installation:
    def __init__(self, site: Site, site_file: Path) -> None:
        self._site, self._site_file = site, site_file.absolute()
        self._is_private = site.redis_url == PRIVATE_REDIS
        self._paths = {shipped.PROGRAM: machine.own_program(), shipped.SITE_FILE: self._site_file}
        if self._is_private:
            self._paths[shipped.REDIS_SERVER] = machine.redis_server()

    def run(self) -> Iterator[Finding]:
        """Yields what it does, and what it leaves out."""
        worker, recovery, timer = map(
            self._unit, ("worker.service", "recover.service", "recover.timer")
        )
        self._check_head_node()
        program = self._paths[shipped.PROGRAM]
        if path := machine.not_roots_own(program, Path(__file__), self._site_file):
            yield _warning("not_roots_own", f"root's worker relies on {path}, another user's")
        if self._is_private:
            yield from self._redis()
            yield from self._flower()  # first, since it misses the events from before it listens
            if api.is_installed():
                yield from self._server(self._unit("api.service"), _API_PORT)
        yield from _write(worker, recovery, timer)
        yield from _run(worker, [self._site_file, *_CODE_AND_VARIABLES])
        yield from _run(timer)

    def _unit(self, name: str) -> Unit:
        name = f"slurmroll-{name}"
        return Unit(name, shipped.unit_text(name, self._paths))

    def _check_head_node(self) -> None:
        excused = {"controller_down"}  # an upgrade, or the worker, may be what mends it
        if self._is_private:
            excused.add("redis_unreachable")
        findings = check_site(self._site, self._site_file, self._site.redis_url)
        errors = [f for f in findings if f.level == "error" and f.code not in excused]
        if errors:
            message = f"nothing was installed; correct {self._site_file} or the machine, and repeat"
            raise Refused.because([*errors, Finding(code="not_installed", message=message)])

    def _redis(self) -> Iterator[Finding]:
        if machine.add_user():
            yield _done(f"added the user {machine.USER}")
        if not machine.user_can_run(program := self._paths[shipped.REDIS_SERVER]):
            raise Refused("program_closed", _closed(program))
        machine.make_state_directory("slurmroll-redis")
        yield from _write_once(_REDIS_CONF, (shipped.OPS / "redis.conf").read_text(), 0o640)
        unit = self._unit("redis.service")
        yield from _write(unit)
        yield from _run(unit, [_REDIS_CONF], _redis_answers)

    def _flower(self) -> Iterator[Finding]:
        machine.make_state_directory("slurmroll-flower")
        # Without a login, every user of the head node could read its pages.
        login = f"SLURMROLL_FLOWER_AUTH=admin:{secrets.token_hex(16)}\n"
        yield from _write_once(_FLOWER_LOGIN, login, 0o600)
        yield from self._server(self._unit("flower.service"), _FLOWER_PORT, _FLOWER_LOGIN)

    def _server(self, unit: Unit, port: int, *files: Path) -> Iterator[Finding]:
        """Updates do without it, so it holds nothing up, and stays off if it was switched off."""
        is_new, program = not unit.path.exists(), self._paths[shipped.PROGRAM]
        if not machine.user_can_run(program):
            yield _warning("server_left_out", f"{unit.name} is left out: {_closed(program)}")
            return
        yield from _write(unit)
        if is_new and machine.is_listening(port):
            message = (
                f"{unit.name} is off, since port {port} is taken: give it another --port with "
                f"`systemctl edit {unit.name}`, then enable it"
            )
            yield _warning("server_left_out", message)
        elif is_new or unit.is_enabled():
            # Later on, a drop-in may have moved it to another port.
            answers = partial(machine.is_listening, port) if is_new else _at_once
            yield from _run(unit, [*files, *_CODE_AND_VARIABLES], answers)
            if is_new:
                yield _done(f"{unit.name} listens at http://127.0.0.1:{port}")


def _at_once() -> bool:
    return True


def _write(*units: Unit) -> Iterator[Finding]:
    yield from (_done(f"wrote {unit.path}") for unit in units if unit.write())
    systemctl("daemon-reload")


def _write_once(path: Path, text: str, mode: int) -> Iterator[Finding]:
    """It is the administrator's from then on."""
    if not path.exists():
        LocalFiles().write(str(path), FileState(text, "root", machine.USER, mode))
        yield _done(f"wrote {path}")


def _run(
    unit: Unit, files: Iterable[Path] = (), answers: Callable[[], bool] = _at_once
) -> Iterator[Finding]:
    if not unit.is_enabled():
        unit.enable()
    was_active = unit.is_active()
    if not was_active or unit.is_older_than(files):
        unit.restart(answers)
        yield _done(f"{'restarted' if was_active else 'started'} {unit.name}")


def _redis_answers() -> bool:
    try:
        with connect(PRIVATE_REDIS) as redis:
            redis.dbsize()  # refused while the data loads
    except RedisError:
        return False
    return True


def _closed(program: Path) -> str:
    return f"the user {machine.USER} cannot run {program}; install it where every user can read"


def _done(message: str) -> Finding:
    return Finding(level="info", code="installed", message=message)


def _warning(code: str, message: str) -> Finding:
    return Finding(level="warning", code=code, message=message)
