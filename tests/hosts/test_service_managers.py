"""The script that every host runs, under real systemd and supervisord."""

import pytest

from slurmroll.cluster.hosts import Control
from tests.hosts.benches import RealBench
from tests.support.lab import appended, custom_settings_file, running_lab

pytestmark = pytest.mark.long


@pytest.fixture(scope="module", params=["systemd", "supervisord"])
def bench(request, tmp_path_factory):
    with running_lab(tmp_path_factory, manager=request.param) as lab:
        yield RealBench(lab)


def after(bench, *verbs, daemon="slurmctld"):
    acts = (Control(verb, daemon) for verb in verbs)
    return bench.do("head", *acts, daemons=[daemon]).daemons[daemon]


def test_a_daemon_is_restarted_more_often_than_the_start_limit_allows(bench):
    first = after(bench, "start")
    assert first.state == "running" and after(bench, "start") == first

    instances = {after(bench, "restart").instance for _ in range(7)}

    assert len(instances - {"", first.instance}) == 7
    assert after(bench, "stop", "stop").state == "stopped"


def test_a_start_that_fails_gives_the_daemons_own_words(bench):
    with appended(custom_settings_file(bench.site), "PartitionName=z Nodes=nowhere"):
        seen = bench.visit("head", Control("restart", "slurmctld"), daemons=["slurmctld"])

    assert seen.fault.code == "service_failed" and "partition z" in seen.fault.message
    assert seen.daemons["slurmctld"].state in ("failed", "stopped")
    assert after(bench, "start").state == "running"


def test_a_daemon_that_is_not_installed_can_only_be_stopped(bench):
    services = bench.site.services.model_dump()
    services["slurmd"] = services["slurmctld"] | {"name": "absent"}
    lacking = RealBench(bench.lab, services=services)

    assert after(lacking, "stop", "disable", daemon="slurmd").state == "missing"
    assert lacking.visit("head", Control("start", "slurmd")).fault.code == "service_missing"


def test_only_systemd_is_told_what_starts_at_boot(bench):
    states = [after(bench, verb).enabled for verb in ("enable", "disable")]

    is_systemd = bench.site.services.slurmctld.manager == "systemd"
    assert states == ([True, False] if is_systemd else [None, None])
