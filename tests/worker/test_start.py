"""What a worker refuses to start on."""

import socket
import subprocess

import pytest
import redis

from slurmroll import Refused, Unreachable, broker
from slurmroll.store.connection import redis_url
from slurmroll.store.safety import redis_findings
from slurmroll_apps import conda_forge
from tests.store.servers import certificate
from tests.support.changes import ended
from tests.support.lab import eventually, queue
from tests.support.stack import COMMAND, Stack


@pytest.fixture
def tcp_redis(tmp_path):
    """Starts one on loopback, and returns its port."""
    servers = []

    def start(*options, port_option="--port"):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        argv = [conda_forge.program("redis-server"), "--bind", "127.0.0.1", "--dir", tmp_path]
        argv += ["--port", "0", port_option, str(port), *options]
        servers.append(subprocess.Popen(argv, stdout=subprocess.DEVNULL))

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        eventually(listens)
        return port

    yield start
    for server in servers:
        server.kill()
        server.wait()


def errors(url, real_cluster=True):
    return [f.code for f in redis_findings(url, real_cluster) if f.level == "error"]


def test_a_real_clusters_worker_refuses_a_tcp_redis_that_lets_anyone_in(tcp_redis, tmp_path):
    port = tcp_redis("--user", "worker", "on", ">secret", "~*", "&*", "+@all")
    site = tmp_path / "site.yaml"
    site.write_text(
        f"cluster: lab\nstate_dir: {tmp_path}/state\nslurm: {{etc_dir: {tmp_path}}}\n"
        "parallelcluster: {head_hostname: head, head_ip: 127.0.0.1, gpu_driver: false}\n"
    )
    argv = [*COMMAND, "worker", "--site", site, "--redis", f"redis://127.0.0.1:{port}"]

    done = subprocess.run(argv, capture_output=True, text=True, timeout=60)

    assert done.returncode == 2 and "takes no password" in done.stderr
    assert errors(f"redis://worker:secret@127.0.0.1:{port}") == ["redis_without_password"]
    assert errors(f"redis://127.0.0.1:{port}", real_cluster=False) == []


def test_a_redis_that_evicts_is_refused_and_its_password_is_never_shown(tcp_redis):
    limits = ("--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru")
    port = tcp_redis("--requirepass", "p@ss/word", *limits)

    assert errors(f"redis://:p%40ss%2Fword@127.0.0.1:{port}") == ["redis_evicts"]
    with pytest.raises(Unreachable) as refusal:
        errors(f"redis://:mistaken@127.0.0.1:{port}")
    assert "mistaken" not in str(refusal.value)


def test_tls_works_end_to_end_and_is_always_verified(tcp_redis, tmp_path):
    (key, crt), (_, stranger) = certificate(tmp_path, "redis"), certificate(tmp_path, "stranger")
    tls = ("--tls-cert-file", crt, "--tls-key-file", key, "--tls-auth-clients", "no")
    port = tcp_redis(*tls, "--requirepass", "p@ss", port_option="--tls-port")
    address = f"rediss://:p%40ss@127.0.0.1:{port}/2"
    server = type("Server", (), {"url": f"{address}?ssl_ca_certs={crt}"})

    with Stack.simulated(tmp_path, server) as stack:
        assert ended(stack.apply(stack.config(queue(dynamic=3)))) == ("succeeded", "applied")

    for url in (address, f"{address}?ssl_ca_certs={stranger}"):
        with pytest.raises(Unreachable, match="certificate"):
            errors(url)
        with pytest.raises(redis.ConnectionError, match="certificate"):
            broker.create_app(url).connection_for_write().connect()
    with pytest.raises(Refused, match="always verified"):
        redis_url(f"{address}?ssl_cert_reqs=none")


def test_a_cluster_has_one_worker(stack, tmp_path):
    elsewhere = tmp_path / "site.yaml"
    text = stack.site_file.read_text()
    elsewhere.write_text(text.replace(str(stack.site.state_dir), str(tmp_path / "state")))

    for site in (stack.site_file, elsewhere):
        done = stack.cli("worker", "--site", site)
        assert done.returncode == 2 and "worker" in done.stderr

    assert stack.apply(stack.config(queue(dynamic=3))).state == "succeeded"
