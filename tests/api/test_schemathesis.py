"""Generated requests, valid and not, against a real server and worker."""

import subprocess
import sys

import pytest

from tests.api.server import ApiServer, fresh_config

CHECKS = "not_a_server_error,content_type_conformance,response_schema_conformance"
# Made-up names would all be turned away at the door, and a stream would never end.
SETTINGS = """
[dictionaries.clusters]
values = ["lab"]
[dictionaries.updates]
values = ["applied", "failed", "applied@commit.1"]
[parameters]
"path.cluster" = { dictionary = "clusters", probability = 0.9 }
"path.update_id" = { dictionary = "updates", probability = 0.9 }
"body.cluster" = { dictionary = "clusters", probability = 0.9 }
"query.timeout" = 0
"""


@pytest.mark.parametrize(
    ("phases", "examples"),
    [
        ("fuzzing", 5),
        pytest.param("coverage,fuzzing", 150, marks=[pytest.mark.long, pytest.mark.timeout(1800)]),
    ],
)
def test_schemathesis_finds_no_server_error(make_stack, tmp_path, phases, examples):
    stack = make_stack()
    stack.apply(fresh_config(stack), id="applied")
    stack.sim.faults.fail("slurm.reconfigure", passing=False)
    stack.apply(fresh_config(stack), id="failed")
    (tmp_path / "schemathesis.toml").write_text(SETTINGS)

    with ApiServer(stack.url, tmp_path) as api:
        done = subprocess.run(
            [
                *(sys.executable, "-m", "schemathesis.cli", "run", f"{api.url}/openapi.json"),
                *("--header", f"Authorization: Bearer {api.token(clusters=['lab'])}"),
                *("--checks", CHECKS, "--phases", phases, "--max-examples", str(examples)),
                *("--seed", "7", "--generation-database", "none", "--no-color"),
                *("--suppress-health-check", "all", "--request-timeout", "60"),
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        log = api.log.read_text()

    print(done.stdout[-1500:])
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Traceback" not in log
    assert all(f'" {status}' in log for status in (200, 202, 204, 404, 409, 422))
