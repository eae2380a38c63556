"""`slurmroll api` as a process."""

import itertools
import os
import re
import secrets
import ssl

import httpx

from slurmroll import Client
from slurmroll.client.access import Scope
from slurmroll_apps.api.tokens import Tokens
from slurmroll_apps.tethered import Tethered
from tests.support.lab import eventually, queue
from tests.support.stack import COMMAND

JSON = {"Content-Type": "application/json"}
FOR_LATER = {"cluster": "elsewhere", "config": "it stays queued"}

_NO_AUTHORITIES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loading the usual ones is slow
_sizes = itertools.count(5)


class ApiServer:
    def __init__(self, redis_url, directory, *options):
        self.redis_url, self.tokens = redis_url, Tokens(redis_url)
        self.log = directory / "api.log"
        self._options, self._port = options, "0"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.process.kill()
        print(self.process.last_words())

    def start(self):
        """On the same port, if it ran before."""
        self.log.write_text("")
        command = [*COMMAND, "api", "--port", self._port, *map(str, self._options)]
        self.process = Tethered(
            command, self.log, os.environ | {"SLURMROLL_REDIS_URL": self.redis_url}
        )

        def announced():
            assert self.process.running, self.process.last_words()
            return re.search(r"The API is at (\S+:(\d+))\n", self.log.read_text())

        eventually(announced, 60)
        self.url, self._port = announced().groups()

    def token(self, *scopes, clusters=None, name=None):
        """By default with every scope, for every cluster."""
        name = name or f"caller-{secrets.token_hex(4)}"
        return self.tokens.create(name, scopes or list(Scope), clusters)

    def client(self, *scopes, **options):
        return Client(self.url, token=self.token(*scopes, **options))

    def http(self, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(
            base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=_NO_AUTHORITIES
        )


def problem(response):
    assert response.headers["content-type"] == "application/problem+json"
    body = response.json()
    assert body["status"] == response.status_code
    assert body["title"]
    return body["status"], body["code"]


def fresh_config(stack):
    """Has more nodes than any before it, so that it changes a cluster that tests share."""
    return stack.config(queue(dynamic=next(_sizes)))


def example_of(schema, document, **known):
    """The least that fits a schema of the OpenAPI `document`."""
    if "$ref" in schema:
        schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    if alternatives := schema.get("anyOf") or schema.get("oneOf"):
        return example_of(alternatives[0], document, **known)
    if schema.get("type") != "object":
        return schema.get("enum", [{"array": [], "integer": 1}.get(schema.get("type"), "a")])[0]
    fields = schema.get("properties", {})
    return {
        name: known.get(name) or example_of(fields[name], document, **known)
        for name in fields
        if name in (*schema.get("required", ()), "config")
    }
