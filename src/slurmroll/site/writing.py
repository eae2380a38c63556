"""Writing a first site file, with comments for whoever edits it next."""

import json
import os
import re
import stat
from pathlib import Path

from slurmroll.cluster.files import LocalFiles
from slurmroll.cluster.interface import FileState
from slurmroll.documents import read_document
from slurmroll.documents.models import load_model
from slurmroll.documents.yaml_reader import read_yaml
from slurmroll.errors import Fault, Refused
from slurmroll.revision import Document
from slurmroll.site.model import ServiceSettings, Site
from slurmroll.store.connection import without_password


def write_site_file(path: Path, site: Site, *, overwrite: bool) -> None:
    if os.path.lexists(path) and not overwrite:
        message = f"{path} exists; check it with `slurmroll doctor`, or replace it with --force"
        raise Refused("site_file_exists", message)
    _write(path, site, site_text(site), 0o644)


def add_redis_url(path: Path, site: Site, url: str) -> None:
    """To the file of a site that has none. Every other line stays."""
    wanted, entry = site.model_copy(update={"redis_url": url}), _entry("redis_url", url)
    before = read_document(path).text
    text, found = re.subn(r"(?m)^(# )?redis_url:[^\r\n]*", lambda _: entry, before, count=1)
    text = text if found else f"{before.rstrip()}\n{entry}\n"
    try:
        fits = load_model(Site, read_yaml(Document(name=str(path), text=text))) == wanted
    except Refused:
        fits = False
    if not fits:
        raise Refused("no_redis_url", f"set redis_url in {path} to {without_password(url)}")
    _write(path, wanted, text, stat.S_IMODE(path.stat().st_mode))


def _write(path: Path, site: Site, text: str, mode: int) -> None:
    try:
        state = FileState(text, None, None, 0o600 if holds_password(site) else mode)
        LocalFiles().write(str(path), state)
    except Fault as error:
        raise Refused("unwritable", f"{error}; run as root, or give --site") from None


def holds_password(site: Site) -> bool:
    services = filter(None, (site.services.slurmctld, site.services.clustermgtd))
    urls = [site.redis_url or "", *(service.url for service in services)]
    return any(without_password(url) != url for url in urls)


def site_text(site: Site) -> str:
    slurm, services, facts = site.slurm, site.services, site.parallelcluster
    return f"""\
# This head node, for slurmroll. After a change, run `slurmroll doctor` and restart the worker.

{_entry("cluster", site.cluster)}

# Whoever can write to this Redis is root on the cluster. SLURMROLL_REDIS_URL overrides it.
{_entry("redis_url", site.redis_url, "unix:///run/redis/redis.sock")}

# Revisions, and the snapshots that undo an update. Keep it on a local disk.
{_entry("state_dir", site.state_dir)}

# How Slurm's files reach the nodes: shared (one file system), configless, or ssh (copies).
{_entry("distribution", site.distribution, "ssh")}

slurm:
  {_entry("etc_dir", slurm.etc_dir)}
  {_entry("bin_dir", slurm.bin_dir)}
  {_entry("sbin_dir", slurm.sbin_dir)}

services:
  {_entry("slurmctld", _service(services.slurmctld))}
  # Left out, the cluster has none.
  {_entry("clustermgtd", _service(services.clustermgtd), {"manager": "supervisord"})}

parallelcluster:
  # Picks the deny lists and default values.
  {_entry("version", facts.version)}
  {_entry("etc_dir", facts.etc_dir)}
  {_entry("shared_dir", facts.shared_dir)}
  # These two make the SlurmctldHost line. Left out, they are read from the present one.
  {_entry("head_hostname", facts.head_hostname, "NAME")}
  {_entry("head_ip", facts.head_ip, "ADDRESS")}
  # Without the NVIDIA driver, nodes get no GPU resources.
  {_entry("gpu_driver", facts.gpu_driver, True)}
  # The share of an instance's memory that jobs may have. Another value changes every node.
  {_entry("memory_ratio", facts.memory_ratio)}
"""


def _entry(key: str, value: object, example: object = None) -> str:
    """Commented out if there is no value. JSON is YAML that needs no thought about quoting."""
    text = json.dumps(example if value is None else value, default=str, ensure_ascii=False)
    return f"{'# ' if value is None else ''}{key}: {text}"


def _service(settings: ServiceSettings | None) -> dict[str, object] | None:
    if settings is None:
        return None
    unused = {"url"} if settings.manager == "systemd" else set()
    return settings.model_dump(exclude=unused, exclude_none=True)
