"""`slurmroll fleet apply`, on simulated clusters that share a Redis."""

import json
import time
from types import SimpleNamespace

import pytest

from slurmroll.fleet import run as fleet_run
from slurmroll.fleet.file import load_fleet
from slurmroll.store import watching
from slurmroll_apps.cli import main
from tests.api.server import ApiServer
from tests.dialects.inventories import NODES, facts_of, inventory, machine
from tests.support.changes import GROWN, START, with_image
from tests.support.engine import Engine
from tests.support.lab import cluster_config, queue
from tests.support.rollouts import Verdicts
from tests.support.stack import Stack

WAVES = "waves:\n- {name: first, clusters: [a]}\n- clusters: [b, c]\n"
NEW_IMAGE = "config: image.yaml\nprovisioned: true\nmax_unavailable: 1\n"


class Fleet:
    """Each time that the command pauses, the workers that are not `away` have a turn."""

    def __init__(self, directory, url, capsys):
        self.directory, self.url, self.capsys = directory, url, capsys
        self.checks = {name: Verdicts(directory / f"check-{name}") for name in "abc"}
        start = cluster_config(queue(static=3, dynamic=0))
        self.engines = {
            name: Engine(directory / name, url, start, cluster=name, rollout={"check": check.argv})
            for name, check in self.checks.items()
        }
        self.client, self.away = self.engines["a"].client, set()
        self.each_turn = lambda: None
        (directory / "grown.yaml").write_text(cluster_config(queue(static=3, dynamic=4)))
        (directory / "image.yaml").write_text(with_image("DRAIN", static=3, dynamic=0))

    def turn(self, _seconds):
        self.each_turn()
        for name in self.engines.keys() - self.away:
            self.engines[name].run_for(20)

    def send_away(self, name):
        self.away.add(name)
        runner = self.engines[name].runner
        runner.board.release(runner.identity)

    def apply(self, text, *options):
        path = self.directory / "fleet.yaml"
        path.write_text(text)
        code = main(["fleet", "apply", str(path), "--json", *options])
        out, self.told = self.capsys.readouterr()
        self.result = json.loads(out)
        return code, [cluster["state"] for cluster in self.result.get("clusters", ())]

    def latest(self, name):
        return next(iter(self.client.updates(name)), None)


@pytest.fixture
def fleet(tmp_path, redis_url, capsys, monkeypatch):
    monkeypatch.setenv("SLURMROLL_REDIS_URL", redis_url)
    made = Fleet(tmp_path, redis_url, capsys)
    monkeypatch.setattr(
        fleet_run, "time", SimpleNamespace(monotonic=time.monotonic, sleep=made.turn)
    )
    return made


@pytest.mark.parametrize(
    ("options", "replaced"), [("canary: 2\n", 2), ("", 1), ("until: rollout\n", 3)]
)
def test_a_wave_starts_once_the_canaries_before_it_have_passed(fleet, options, replaced):
    seen = []
    fleet.each_turn = lambda: fleet.latest("b") and seen.append(fleet.latest("a").rollout.replaced)

    assert fleet.apply(NEW_IMAGE + options + WAVES) == (0, ["passed"] * 3)

    assert seen[0] == replaced
    assert all(fleet.latest(name).rollout.replaced >= replaced for name in "bc")


def test_a_failed_canary_stops_the_run_and_every_later_one_until_it_is_mended(fleet):
    fleet.checks["a"].exit_with(1)
    text = f"{NEW_IMAGE}canary: 1\n{WAVES}"

    for run_id in ("one", "one", "two"):
        assert fleet.apply(text, "--id", run_id) == (1, ["failed", *["not submitted"] * 2])
        assert "slurmroll status one.a" in fleet.result["error"]["message"]
    assert fleet.latest("b") is fleet.latest("c") is None

    fleet.checks["a"].exit_with(0)
    fleet.client.resume_rollout("one.a")
    fleet.turn(0)
    assert fleet.apply(text, "--id", "one") == (0, ["passed"] * 3)


def test_a_rollout_that_halts_after_its_canaries_stops_a_later_wave(fleet):
    fleet.each_turn = lambda: fleet.latest("b") and fleet.checks["a"].exit_with(1)
    waves = "waves:\n- clusters: [a]\n- {clusters: [b], until: rollout}\n- clusters: [c]"

    code, states = fleet.apply(f"{NEW_IMAGE}canary: 1\nmax_failures: 0\n{waves}")

    assert (code, states) == (1, ["failed", "waiting", "not submitted"])


def test_a_paused_rollout_holds_the_next_wave(fleet):
    first = "waves:\n- clusters: [a]\n"
    assert fleet.apply(NEW_IMAGE + first, "--id", "run")[0] == 0
    fleet.client.pause_rollout("run.a")
    fleet.turn(0)

    assert fleet.apply(NEW_IMAGE + WAVES, "--id", "run", "--timeout", "0")[0] == 4

    assert "the rollout is paused" in fleet.told and fleet.latest("b") is None


def test_a_failure_withdraws_what_has_not_started(fleet):
    fleet.engines["a"].sim.faults.fail("slurm.reconfigure", passing=False)
    fleet.send_away("b")
    text = "config: grown.yaml\nwaves:\n- clusters: [b, a]\n- clusters: [c]"

    assert fleet.apply(text) == (1, ["withdrawn", "failed", "not submitted"])

    fleet.engines["b"].run_for(60)
    assert fleet.latest("b").state == "cancelled"
    assert [fleet.client.live(name).revision for name in "abc"] == [0, 0, 0]


def test_an_away_worker_queues_and_says_so_and_the_run_can_go_on(fleet, monkeypatch):
    fleet.send_away("a")
    text = f"config: grown.yaml\n{WAVES}"
    assert fleet.apply(text, "--id", "run", "--timeout", "0")[0] == 4
    monkeypatch.setattr(watching, "PATIENCE", 0)

    assert fleet.apply(text, "--id", "run") == (3, ["away", *["not submitted"] * 2])
    assert "queued; its worker is away" in fleet.told
    assert fleet.result["error"]["message"].endswith("--id run")

    fleet.away.clear()
    fleet.engines["a"].start_worker()
    assert fleet.apply(text, "--id", "run") == (0, ["passed"] * 3)
    assert [status.id for status in fleet.client.updates()] == ["run.c", "run.b", "run.a"]


def test_the_nearest_option_wins_and_paths_are_the_files(fleet):
    (fleet.directory / "b.yaml").write_text(GROWN)
    text = (
        "\ufeffconfig: grown.yaml\r\nreason: top\r\nwait_for_jobs: yes\r\nwaves:\r\n"
        "- clusters: [a]\r\n- reason: wave\r\n  clusters:\r\n"
        "  - {name: b, config: '{cluster}.yaml', reason: own, wait_for_jobs: no}\r\n  - c\r\n"
    )
    assert fleet.apply(text, "--dry-run") == (0, ["not submitted"] * 3)
    assert fleet.client.updates() == []

    assert fleet.apply(text, "--id", "x")[0] == 0

    sent = [fleet.client.request_of(f"x.{name}") for name in "abc"]
    assert [(request.reason, request.wait_for_jobs) for request in sent] == [
        *(("top", True), ("own", False), ("wave", True))
    ]
    assert sent[1].config.text == GROWN != sent[2].config.text


def test_a_secret_is_sealed_before_any_request_leaves(fleet):
    etc = fleet.directory / "etc"
    etc.mkdir()
    (etc / "slurm.conf").write_text("ClusterName=a\n")
    (etc / "slurmdbd.conf").write_text("StoragePass=hunter2\n")
    (fleet.directory / "fleet.yaml").write_text("config: etc\nwaves:\n- clusters: [a]")

    (wave,) = load_fleet(fleet.client, fleet.directory / "fleet.yaml", "run")

    sent = wave.requests[0].model_dump_json()
    assert "StoragePass=" in sent and "hunter2" not in sent


def test_an_inventory_is_evaluated_with_each_clusters_facts(fleet):
    inventory(fleet.directory / "inventory")
    for name, cores in (("a", 2), ("b", 6)):
        facts = facts_of({node: machine(cores=cores) for node in NODES})
        (fleet.directory / f"{name}.json").write_text(facts.text)
    path = fleet.directory / "fleet.yaml"
    path.write_text("config: inventory\nfacts: '{cluster}.json'\nwaves:\n- clusters: [a, b]\n")

    [wave] = load_fleet(fleet.client, path, "run")

    assert all("lab_batch" in request.config.evaluated for request in wave.requests)
    facts = [json.loads(request.facts.text)["n1"] for request in wave.requests]
    assert [each["ansible_processor_cores"] for each in facts] == [2, 6]


def test_a_fleet_can_be_rolled_back(fleet):
    before = {name: engine.sim.slurm.nodes().keys() for name, engine in fleet.engines.items()}
    assert fleet.apply(f"config: grown.yaml\n{WAVES}")[0] == 0

    assert fleet.apply(f"rollback_to: 0\n{WAVES}") == (0, ["passed"] * 3)

    assert {name: e.sim.slurm.nodes().keys() for name, e in fleet.engines.items()} == before


def test_a_faulty_file_submits_nothing_and_names_the_place(fleet):
    first = "waves:\n- {clusters: [a], config: grown.yaml}\n"
    for text, code, line, words in [
        (first + "- clusters: [bb]", "unknown_cluster", 3, "did you mean b?"),
        (first + "- clusters: [b, a]", "duplicate_cluster", 3, "twice"),
        (first + "- clusters: [b]", "bad_request", 3, "config"),
        (first + "- {clusters: [b], config: ''}", "bad_value", 3, "must name a file"),
        (first + "- {clusters: [b], config: gone.yaml}", "unreadable", None, "gone.yaml"),
        (first + "- {clusters: [b], canaries: 1}", "unknown_key", 3, "did you mean canary?"),
        (first + "- {clusters: [b], canary: -1}", "bad_value", 3, "canary"),
        (first + "- clusters: []", "bad_value", 3, "at least 1"),
        (first + "- clusters: b", "bad_value", 3, "a list"),
        ("", "missing_key", None, "waves"),
    ]:
        assert fleet.apply(text) == (2, []), text
        error = fleet.result["error"]
        assert (error["code"], error["findings"][0]["line"]) == (code, line), error
        assert words in error["message"]
    assert fleet.apply(first, "--id", "a/b") == (2, [])
    assert fleet.client.updates() == []


def test_through_the_api_a_token_reaches_only_its_clusters(fleet, monkeypatch):
    with ApiServer(fleet.url, fleet.directory) as api:
        monkeypatch.setenv("SLURMROLL_API_URL", api.url)
        monkeypatch.setenv("SLURMROLL_API_TOKEN", api.token("read", "submit", clusters=["a", "b"]))
        assert fleet.apply(f"config: grown.yaml\n{WAVES}") == (2, [])

        text = "config: grown.yaml\nwaves:\n- clusters: [a]\n- clusters: [b]"
        assert fleet.apply(text) == (0, ["passed"] * 2)

    assert [fleet.client.live(name).revision for name in "abc"] == [1, 1, 0]


@pytest.mark.long
def test_real_workers_take_a_change_in_waves_and_back(tmp_path, private_redis):
    def stack(name):
        (tmp_path / name).mkdir()
        return Stack.simulated(tmp_path / name, private_redis, cluster=name)

    path = tmp_path / "fleet.yaml"
    path.write_text("config: wanted.yaml\nwaves:\n- clusters: [one]\n- clusters: [two]\n")
    with stack("one") as one, stack("two") as two:
        for config, nodes in ((GROWN, 6), (START, 4)):
            (tmp_path / "wanted.yaml").write_text(config)

            done = one.cli("fleet", "apply", path)

            assert done.returncode == 0, done.stdout + done.stderr
            assert [len(each.sim.slurm.nodes()) for each in (one, two)] == [nodes] * 2
            later, earlier = one.client.updates(limit=2)
            assert earlier.finished_at < later.submitted_at
