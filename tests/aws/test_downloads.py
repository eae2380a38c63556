import base64
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from slurmroll import aws
from slurmroll.aws import downloads
from slurmroll.errors import Fault, PassingFault

ANSWERS = {
    "/file": (200, {}, b"A=1\n"),
    "/moved": (302, {"Location": "/file"}, b""),
    "/downgrade": (302, {"Location": "http://127.0.0.1:{port}/file"}, b""),
    "/missing": (404, {}, b""),
    "/busy": (503, {}, b""),
    "/announced": (200, {"Content-Length": str(2**40)}, b""),
    "/large": (200, {}, b"#" * (downloads.MAX_BYTES + 1)),
    "/cut": (200, {"Content-Length": "9"}, b"A=1"),
    "/binary": (200, {}, b"\xff"),
    "/slow": (200, {}, b""),
}


class Files(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        self.server.logins.append(self.headers["Authorization"])
        status, headers, body = ANSWERS[path]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value.format(port=self.server.server_port))
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body)
            for _ in range(20 if path == "/slow" else 0):
                self.wfile.write(b"#")
                time.sleep(0.05)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    pem = tmp_path_factory.mktemp("tls") / "server.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout - -addext"
    made = subprocess.run(
        [*command.split(), "subjectAltName=IP:127.0.0.1"], capture_output=True, check=True
    )
    pem.write_bytes(made.stdout)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.pem, server.logins = pem, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def url(server, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(server.pem))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return lambda path: f"https://me:hunter2@127.0.0.1:{server.server_port}{path}?Sig=hunter2"


def test_a_redirect_is_followed_and_the_login_is_not_passed_on(site, server, url):
    assert aws.download(site, url("/moved")) == "A=1\n"
    assert server.logins[-2:] == [f"Basic {base64.b64encode(b'me:hunter2').decode()}", None]


@pytest.mark.parametrize(
    ("path", "kind", "cause"),
    [
        ("/downgrade", Fault, "redirects away from https"),
        ("/missing", Fault, "404"),
        ("/busy", PassingFault, "503"),
        ("/announced", Fault, "larger than 1 MiB"),
        ("/large", Fault, "larger than 1 MiB"),
        ("/cut", PassingFault, "ended before"),
        ("/binary", Fault, "not UTF-8"),
        ("/a b", Fault, "not a valid URL"),
    ],
)
def test_a_failure_gives_its_cause_and_no_credentials(site, url, path, kind, cause):
    with pytest.raises(Fault, match=cause) as raised:
        aws.download(site, url(path))
    assert type(raised.value) is kind
    assert path in str(raised.value)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:a@b@files.test:8443/a@b?c", "https://files.test:8443/a@b"),
        ("https://files.test?user=a@b&signature=c", "https://files.test"),
        ("https://me:pass/word@files.test/a", "https://..."),
    ],
)
def test_a_url_is_shown_without_its_secrets(url, shown):
    assert aws.shown_url(url) == shown


def test_a_server_that_trickles_is_given_up_on(site, url, monkeypatch):
    monkeypatch.setattr(downloads, "DEADLINE", 0.3)
    with pytest.raises(PassingFault, match=r"more than 0\.3 s"):
        aws.download(site, url("/slow"))


def test_an_unknown_certificate_is_refused(site, url, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(Fault, match="CERTIFICATE_VERIFY_FAILED"):
        aws.download(site, url("/file"))


def test_s3_has_the_same_limit_and_names_what_is_missing(moto, site):
    large = moto.upload("#" * (downloads.MAX_BYTES + 1))
    with pytest.raises(Fault, match="larger than 1 MiB"):
        aws.download(site, large)
    with pytest.raises(Fault, match=f"{large}x: NoSuchKey"):
        aws.download(site, f"{large}x")
