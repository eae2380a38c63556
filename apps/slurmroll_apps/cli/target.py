"""Which site file, Redis and cluster a command means."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from slurmroll.errors import Refused
from slurmroll.variables import API_URL_VARIABLE

if TYPE_CHECKING:
    from slurmroll.client import Client
    from slurmroll.site.model import Site
    from slurmroll.store.connection import Connection
    from slurmroll_apps.cli.api_reader import ApiReader
    from slurmroll_apps.cli.readers import RedisReader

SITE_VARIABLE = "SLURMROLL_SITE"
DEFAULT_SITE_FILE = Path("/etc/slurmroll/site.yaml")
_MOST_UNCHECKED = 64 * 1024


@dataclass(frozen=True)
class Target:
    """The site file is read only for what the options and the environment leave open."""

    given_site: Path | None = None
    given_url: str | None = None

    @cached_property
    def site_file(self) -> Path | None:
        # Unlike Path.exists, this does not raise where the folder is closed to us.
        is_installed = os.access(DEFAULT_SITE_FILE, os.F_OK)
        return self.given_site or (DEFAULT_SITE_FILE if is_installed else None)

    @cached_property
    def site(self) -> Site | None:
        from slurmroll.site.load import load_site

        return load_site(self.site_file) if self.site_file else None

    def required_site(self) -> Site:
        if self.site is None:
            message = f"there is no {DEFAULT_SITE_FILE}: give --site, or run: slurmroll init"
            raise Refused("no_site_file", message)
        return self.site

    @cached_property
    def url(self) -> str:
        """Redis's, for the commands that cannot go through the API."""
        from slurmroll.store.connection import URL_VARIABLE, redis_url

        is_given = self.given_url or os.environ.get(URL_VARIABLE)
        return redis_url(self.given_url, None if is_given else self._site_text("redis_url"))

    @property
    def uses_api(self) -> bool:
        return not self.given_url and bool(os.environ.get(API_URL_VARIABLE))

    @cached_property
    def client(self) -> Client:
        from slurmroll.client import Client

        return Client(None if self.uses_api else self.url)

    @cached_property
    def reader(self) -> ApiReader | RedisReader:
        if self.uses_api:
            from slurmroll_apps.cli.api_reader import ApiReader

            return ApiReader(lambda: self.client)
        from slurmroll_apps.cli.readers import RedisReader

        return RedisReader(self.redis)

    @contextmanager
    def redis(self) -> Iterator[Connection]:
        from slurmroll.store.connection import connect, reaching

        with reaching(self.url), connect(self.url) as connection:
            yield connection

    def cluster_if_named(self, given: str | None) -> str | None:
        return self._site_text("cluster") if given is None else given

    def named_cluster(self, given: str | None) -> str:
        if (name := self.cluster_if_named(given)) is None:
            raise Refused("no_cluster", "name the cluster with --cluster, or give --site")
        return name

    def named_or_only_cluster(self, given: str | None) -> str:
        if (name := self.cluster_if_named(given)) is not None:
            return name
        try:
            known = self.reader.clusters()
        except Refused as error:
            if error.code != "forbidden":
                raise
            raise Refused("no_cluster", f"name the cluster with --cluster: {error}") from None
        if len(known) != 1:
            names = ", ".join(known[:20]) or "none, since no worker has connected"
            raise Refused("no_cluster", f"name the cluster with --cluster; known: {names}")
        return known[0]

    def _site_text(self, key: str) -> str | None:
        if self.site_file is None:
            return None
        value = self._unchecked_site.get(key)
        return value if isinstance(value, str) else getattr(self.site, key)

    @cached_property
    def _unchecked_site(self) -> dict[str, object]:
        """Checking costs as much as all of `status`, so it is left for when this has no answer."""
        import yaml

        assert self.site_file
        try:
            if not self.site_file.is_file() or self.site_file.stat().st_size > _MOST_UNCHECKED:
                return {}
            # Composed and not loaded, so that no alias is expanded and a repeated key shows.
            root = yaml.compose(self.site_file.read_bytes(), yaml.SafeLoader)
        except (OSError, ValueError, RecursionError, yaml.YAMLError):
            return {}
        pairs = root.value if isinstance(root, yaml.MappingNode) else []
        keys = {key.value: value for key, value in pairs if isinstance(key, yaml.ScalarNode)}
        texts = {key: value.value for key, value in keys.items() if value.tag.endswith(":str")}
        return texts if len(keys) == len(pairs) else {}
