"""Which Redis an installation uses, and getting that into a site file that exists."""

import os
from pathlib import Path

from slurmroll.errors import Refused
from slurmroll.site.load import load_site
from slurmroll.site.writing import add_redis_url
from slurmroll.store.connection import URL_VARIABLE, without_password

PRIVATE_REDIS = "unix:///run/slurmroll-redis/redis.sock"


def chosen_redis(given: str | None, in_file: str | None = None) -> str:
    url = given or in_file or PRIVATE_REDIS
    # The units do not see this shell's variables, so its commands would go elsewhere.
    if not given and os.environ.get(URL_VARIABLE, url) not in ("", url):
        message = f"{URL_VARIABLE} names another Redis: join that with --redis URL, or unset it"
        raise Refused("redis_differs", message)
    return url


def keep_site_file(path: Path, cluster: str | None, given_url: str | None) -> bool:
    """An administrator's edits stay. Returns whether it had to be told its Redis."""
    site = load_site(path)
    for key, wanted, present in (
        ("cluster", cluster, site.cluster),
        ("redis_url", given_url, site.redis_url),
    ):
        if wanted and present and wanted != present:
            message = (
                f"{path} has another {key}, {without_password(present)}; edit it, or replace it "
                "with --force"
            )
            raise Refused("site_file_exists", message)
    url = chosen_redis(given_url, site.redis_url)
    if site.redis_url is None:
        add_redis_url(path, site, url)
    return site.redis_url is None
