import re
import stat
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel

from slurmroll import Refused
from slurmroll.site.load import load_site
from slurmroll.site.model import Site
from slurmroll.site.writing import write_site_file

WITH_LOGIN = {"clustermgtd": {"manager": "supervisord", "name": "a:b", "url": "unix://u:p@/s"}}


@pytest.mark.parametrize(
    ("keys", "mode"),
    [
        ({}, 0o644),
        ({"redis_url": "unix:///run/redis.sock", "state_dir": "/srv/é #1: 'x'"}, 0o644),
        ({"parallelcluster": {"version": "3.10", "head_hostname": "1e3", "gpu_driver": 0}}, 0o644),
        ({"redis_url": "rediss://:secret@redis.example:6380/0"}, 0o600),
        ({"redis_url": "unix:///run/redis.sock?password=secret"}, 0o600),
        ({"services": WITH_LOGIN}, 0o600),
    ],
)
def test_a_written_file_reads_back_the_same_and_hides_a_password(tmp_path, keys, mode):
    site, path = Site(cluster="NO", **keys), tmp_path / "etc/site.yaml"

    write_site_file(path, site, overwrite=False)

    assert load_site(path) == site
    assert stat.S_IMODE(path.stat().st_mode) == mode


def test_a_file_is_replaced_only_on_request(tmp_path):
    path = tmp_path / "site.yaml"
    path.write_text("cluster: old\n")

    with pytest.raises(Refused, match="--force"):
        write_site_file(path, Site(cluster="new"), overwrite=False)
    assert load_site(path).cluster == "old"

    write_site_file(path, Site(cluster="new"), overwrite=True)
    assert load_site(path).cluster == "new"


def keys_of(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield from (name, *keys_of(field.annotation))
    for inner in get_args(annotation):
        yield from keys_of(inner)


def test_the_reference_names_every_key():
    pages = ("site-file.md", "rollouts.md", "health.md")
    reference = "".join((Path(__file__).parents[2] / "docs" / page).read_text() for page in pages)

    assert [key for key in keys_of(Site) if not re.search(rf"\b{key}[`:]", reference)] == []
