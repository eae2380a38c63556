"""`slurmroll api` as a service: where it listens, and what a restart does to its callers."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from slurmroll import Unreachable
from tests.api.server import ApiServer, fresh_config
from tests.cli.running import slurmroll
from tests.flower.server import free_port


def test_it_listens_on_loopback_and_elsewhere_only_when_told_how(api, run):
    def refusal(*options):
        done = run("api", "--redis", api.redis_url, *options)
        assert done.returncode == 2
        return done.stderr

    assert urlsplit(api.url).hostname == "127.0.0.1"
    assert "tokens would cross the network in clear" in refusal("--address", "0.0.0.0")
    assert "together" in refusal("--tls-cert", "cert.pem")
    assert "Flower's URL" in refusal("--flower-url", "javascript:alert(1)")


@pytest.mark.long
def test_a_taken_port_or_a_bad_certificate_is_named(api):
    def refusal(*options):
        done = slurmroll("api", "--redis", api.redis_url, *options)
        assert done.returncode == 2
        return done.stderr

    assert "cannot listen" in refusal("--port", urlsplit(api.url).port)
    assert "cannot use --tls-cert" in refusal("--tls-cert", api.log, "--tls-key", api.log)


@pytest.mark.long
def test_tls_is_served_and_verified(stack, tmp_path, monkeypatch):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    subprocess.run(
        [
            *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=api"),
            *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert),
        ],
        check=True,
        capture_output=True,
    )

    with ApiServer(stack.url, tmp_path, "--tls-cert", cert, "--tls-key", key) as api:
        assert api.url.startswith("https://")
        with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
            api.client().clusters()
        monkeypatch.setenv("SSL_CERT_FILE", str(cert))
        assert api.client().live("lab").worker == "online"


def test_a_token_for_loopback_goes_through_no_proxy(api, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")

    assert api.client().live("lab").worker == "online"


@pytest.mark.long
def test_a_wait_sits_out_a_restart_of_the_api_and_of_redis(make_stack, tmp_path):
    stack = make_stack()
    with ApiServer(stack.url, tmp_path) as api, ThreadPoolExecutor(1) as thread:
        client = api.client()
        client.pause("lab")
        statuses = client.watch(client.submit(fresh_config(stack), cluster="lab").id, 120)
        assert next(statuses).state == "queued"
        rest = thread.submit(list, statuses)

        api.process.stop(patience=60)
        assert "Traceback" not in api.log.read_text()
        api.start()
        stack.redis.stop()
        with api.http("a stranger's guess") as http:
            answer = http.get("/v1/clusters")
        assert (answer.status_code, answer.json()["code"]) == (503, "redis_unreachable")
        assert str(stack.redis.directory) not in answer.text
        stack.redis.start()
        client.resume("lab")

        assert rest.result(120)[-1].outcome == "applied"
