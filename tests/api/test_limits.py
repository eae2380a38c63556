"""Past a limit the refusal is clear and comes before the work, and other callers are served."""

import json
import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import pytest

from slurmroll import Client, Refused, Unreachable
from slurmroll.revision import Document
from slurmroll_apps.api.limits import BURST_SECONDS, MOST_LARGE, MOST_OPEN, MOST_OPEN_IN_ALL, Limits
from tests.api.server import FOR_LATER, JSON, ApiServer, problem
from tests.support.lab import eventually

MIB = 2**20


@contextmanager
def unsent(api, token, path, size):
    """A POST that states its body's size and never sends it. Yields the answer, as a file."""
    with socket.create_connection(("127.0.0.1", urlsplit(api.url).port), 60) as connection:
        connection.sendall(
            f"POST {path} HTTP/1.1\r\nHost: api\r\nAuthorization: Bearer {token}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {size}\r\n\r\n".encode()
        )
        with connection.makefile() as answer:
            yield answer


@pytest.mark.parametrize(
    ("scope", "path", "size", "status"),
    [
        ("submit", "/v1/updates", 64 * MIB + 1, 413),
        ("operate", "/v1/clusters/lab/pause", 4 * MIB + 1, 413),
        ("read", "/v1/updates", MIB, 403),
        (None, "/v1/updates", MIB, 401),
        (None, "/sign-in", MIB, 413),
    ],
)
def test_a_refusal_does_not_wait_for_the_body(api, scope, path, size, status):
    with unsent(api, scope and api.token(scope), path, size) as answer:
        assert answer.readline().split()[1] == str(status)


@pytest.mark.parametrize(
    ("path", "media_type"),
    [
        ("/v1/clusters/lab/pause", "application/json"),
        ("/sign-in", "application/x-www-form-urlencoded"),
    ],
)
def test_a_body_that_does_not_state_its_size_is_counted(api, path, media_type):
    chunks = (b" " * MIB for _ in range(5))
    with api.http(api.token()) as http:
        answer = http.post(path, content=chunks, headers={"Content-Type": media_type})

    assert problem(answer) == (413, "too_large")


def test_the_same_size_is_refused_on_redis_and_through_the_api(api, stack):
    config = Document(name="cluster.yaml", text="x" * 5 * MIB)
    for client in (stack.client, api.client()):
        with pytest.raises(Refused, match="larger than 4,194,304 bytes"):
            client.retry("any", step=config.text)


def test_an_answer_lists_only_so_many_findings(api):
    with api.http(api.token()) as http:
        answer = http.post("/v1/updates", json=FOR_LATER | {f"k{n}": 1 for n in range(1000)})

    assert problem(answer) == (422, "bad_request")
    assert len(answer.json()["findings"]) == 200


def test_a_token_has_only_so_many_large_bodies_under_way(api):
    token, large = api.token(), " " * 2 * MIB + json.dumps(FOR_LATER)
    with api.http(token) as http, api.http(api.token()) as other:

        def post(client, body):
            return client.post("/v1/updates", content=body, headers=JSON).status_code

        with ExitStack() as stalled:
            for _ in range(MOST_LARGE):
                stalled.enter_context(unsent(api, token, "/v1/updates", 2 * MIB))
                assert post(http, large.strip()) == 202
            eventually(lambda: post(http, large) == 429)
            assert post(other, large) == 202
        eventually(lambda: post(http, large) == 202)
    assert "Traceback" not in api.log.read_text()


def test_a_token_and_the_api_have_only_so_many_requests_open():
    limits = Limits(rate=MOST_OPEN)
    with ExitStack() as held:
        for number in range(MOST_OPEN_IN_ALL):
            held.enter_context(limits.admitting(f"t{number // MOST_OPEN}"))
        for name, words in (("t0", "token t0 has 1,000 requests"), ("new", "API has 4,000")):
            with pytest.raises(Unreachable, match=words):
                held.enter_context(limits.admitting(name))
    with limits.admitting("t0"):
        pass


def test_past_its_rate_a_token_is_refused_and_the_client_waits_its_turn(stack, tmp_path):
    with ApiServer(stack.url, tmp_path, "--rate", 1) as api:
        token = api.token()
        with api.http(token) as http:
            answers = [http.get("/v1/clusters") for _ in range(5 * BURST_SECONDS)]
        assert all(answer.is_success for answer in answers[:BURST_SECONDS])
        refused = next(answer for answer in answers if not answer.is_success)
        assert (*problem(refused), refused.headers["retry-after"]) == (429, "too_busy", "1")

        update = Client(api.url, token=token).submit(stack.config(), cluster="elsewhere")

        assert update.id == stack.client.updates("elsewhere")[0].id
        with api.http(api.token()) as other:
            assert other.get("/v1/clusters").is_success


@pytest.mark.long
def test_bodies_that_would_fill_the_memory_are_refused_under_a_cap(stack, tmp_path):
    size = 63 * MIB
    bodies = (b"[" + b"[]," * (size // 3), b'"' + b'\\"' * (size // 2), b"[" * size, b"9" * size)
    with ApiServer(stack.url, tmp_path) as api, api.http(api.token()) as http:
        resource.prlimit(api.process.pid, resource.RLIMIT_DATA, (1024 * MIB,) * 2)
        resource.prlimit(api.process.pid, resource.RLIMIT_CPU, (30, 30))

        with ThreadPoolExecutor(2) as threads:
            answers = threads.map(
                lambda b: http.post("/v1/updates", content=b, headers=JSON), bodies
            )

        assert [problem(answer)[0] for answer in answers] == [413, 400, 413, 400]
        assert http.get("/v1/clusters").is_success
