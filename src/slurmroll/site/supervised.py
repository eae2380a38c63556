"""Which daemons supervisord runs here, from its configuration files."""

import configparser
import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from slurmroll.site.model import ServiceSettings

_USUAL_FILES = (Path("/etc/supervisord.conf"), Path("/etc/supervisor/supervisord.conf"))
_CONFIGURATION_OPTION = re.compile(r"supervisord\0(?:.*\0)?(?:-c\0?|--configuration[\0=])([^\0]+)")


def configuration_files() -> list[Path]:
    """Those of running supervisords first."""
    return list(dict.fromkeys([*_files_in_use(), *_USUAL_FILES]))


def supervised(daemon: str, files: Iterable[Path]) -> ServiceSettings | None:
    for file in files:
        config = _read(file)
        program, url = _program_of(daemon, config), _url(config, file)
        if program and url:
            name = None if program == daemon else program
            return ServiceSettings(manager="supervisord", name=name, url=url)
    return None


def _files_in_use() -> Iterator[Path]:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            match = _CONFIGURATION_OPTION.search((process / "cmdline").read_text(errors="replace"))
            if match and _is_ours(process):
                path = Path(match[1])
                yield path if path.is_absolute() else (process / "cwd").readlink() / path


def _is_ours(process: Path) -> bool:
    """Another user's supervisord, or a container's, does not run this cluster."""
    sees_our_files = (process / "ns/mnt").readlink() == Path("/proc/self/ns/mnt").readlink()
    return sees_our_files and process.stat().st_uid in (0, os.geteuid())


def _read(file: Path) -> configparser.RawConfigParser:
    config = configparser.RawConfigParser(strict=False, inline_comment_prefixes=(";", "#"))
    with suppress(configparser.Error, UnicodeError):
        config.read(file)
        for pattern in config.get("include", "files", fallback="").split():
            config.read(sorted(glob.glob(str(file.parent / _expanded(pattern, file)))))  # noqa: PTH207
    return config


def _program_of(daemon: str, config: configparser.RawConfigParser) -> str | None:
    for section in config.sections():
        kind, _, name = section.partition(":")
        words = config.get(section, "command", fallback="").split()
        if kind == "program" and daemon in (name, *(Path(word).name for word in words[:2])):
            return _within_group(name, config)
    return None


def _within_group(program: str, config: configparser.RawConfigParser) -> str:
    for section in config.sections():
        members = config.get(section, "programs", fallback="").replace(",", " ").split()
        if section.startswith("group:") and program in members:
            return f"{section.removeprefix('group:')}:{program}"
    return program


def _url(config: configparser.RawConfigParser, file: Path) -> str | None:
    for server in ("unix_http_server", "inet_http_server"):
        if not config.has_section(server):
            continue
        login = ""
        if user := config[server].get("username"):
            # The server's own copy may be a hash.
            password = config.get("supervisorctl", "password", fallback=None)
            password = password or config[server].get("password", "")
            login = f"{quote(user, safe='')}:{quote(password, safe='')}@"
        if socket := config[server].get("file"):
            return f"unix://{login}{_expanded(socket, file)}"
        host, _, port = config[server].get("port", "").rpartition(":")
        return f"http://{login}{host.strip('*') or '127.0.0.1'}:{port}"
    return None


def _expanded(text: str, file: Path) -> str:
    return text.replace("%(here)s", str(file.parent))
