"""Real Redis servers and Sentinels on loopback."""

import socket
import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

from slurmroll.store import acl
from slurmroll.store.connection import connect
from slurmroll_apps import conda_forge
from slurmroll_apps.tethered import Tethered
from tests.flower.server import free_port
from tests.support.lab import eventually

ADMIN = "admin-secret"


def certificate(directory, name):
    key, crt = directory / f"{name}.key", directory / f"{name}.crt"
    argv = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    argv += ["-nodes", "-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*argv, "-keyout", key, "-out", crt], check=True, capture_output=True)
    return key, crt


def password_of(cluster):
    return f"password-of-{cluster}"


def login_of(cluster):
    return f"{acl.user_name(cluster)}:{password_of(cluster)}" if cluster else f":{ADMIN}"


def at(url):
    """What `Stack` needs of a Redis."""
    return SimpleNamespace(url=url)


class Servers(ExitStack):
    """With `tls`, they speak nothing else, and ask for the client's certificate too."""

    def __init__(self, directory, *, tls=False):
        super().__init__()
        self.directory, self.scheme, self.query, self._tls = directory, "redis", "", []
        if tls:
            key, crt = certificate(directory, "redis")
            self.scheme = "rediss"
            self.query = f"?ssl_ca_certs={crt}&ssl_certfile={crt}&ssl_keyfile={key}"
            self._tls = [f"tls-cert-file {crt}", f"tls-key-file {key}", f"tls-ca-cert-file {crt}"]
            self._tls += ["tls-replication yes"]

    def start(self, *lines, sentinel=False):
        port = free_port()
        home = self.directory / str(port)
        home.mkdir()
        listening = ["port 0", f"tls-port {port}", *self._tls] if self._tls else [f"port {port}"]
        config = home / "redis.conf"
        config.write_text("\n".join(["bind 127.0.0.1", f"dir {home}", *listening, *lines, ""]))
        argv = [conda_forge.program("redis-server"), config, *["--sentinel"] * sentinel]
        process = Tethered(argv, home / "log")
        self.callback(process.kill)

        def listens():
            assert process.running, process.last_words()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        eventually(listens)
        return SimpleNamespace(port=port, process=process)

    def redis(self, clusters, *lines):
        rules = [acl.rule(cluster, password_of(cluster)) for cluster in clusters]
        return self.start(f"requirepass {ADMIN}", 'save ""', *rules, *lines)

    def url(self, server, cluster=None):
        return f"{self.scheme}://{login_of(cluster)}@127.0.0.1:{server.port}{self.query}"


class SentinelGroup:
    """A master, two replicas and three Sentinels, which know the cluster `lab`."""

    def __init__(self, servers):
        self._servers = servers
        common = (f"masterauth {ADMIN}", "repl-diskless-sync-delay 0", "appendonly yes")
        self.master = servers.redis(["lab"], *common)
        following = f"replicaof 127.0.0.1 {self.master.port}"
        self.replicas = [servers.redis(["lab"], *common, following) for _ in range(2)]
        with connect(servers.url(self.master)) as master:
            eventually(lambda: master.set("probe", 1, ex=1) and master.wait(2, 100) == 2)
        lines = [
            f"requirepass {ADMIN}",
            acl.sentinel_rule("lab", password_of("lab")),
            f"sentinel monitor main 127.0.0.1 {self.master.port} 2",
            f"sentinel auth-pass main {ADMIN}",
            "sentinel down-after-milliseconds main 3000",
            "sentinel failover-timeout main 5000",
        ]
        self.sentinels = [servers.start(*lines, sentinel=True) for _ in range(3)]

    def url(self, cluster=None):
        hosts = ",".join(f"127.0.0.1:{sentinel.port}" for sentinel in self.sentinels)
        servers = self._servers
        return f"{servers.scheme}+sentinel://{login_of(cluster)}@{hosts}/main{servers.query}"

    def is_ready(self):
        def knows_the_others(sentinel):
            with connect(self._servers.url(sentinel)) as asked:
                seen = asked.sentinel_master("main")
            return seen["num-slaves"] == seen["num-other-sentinels"] == 2

        return all(map(knows_the_others, self.sentinels))
