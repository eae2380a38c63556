"""From reports to what happens on the cluster, guard by guard."""

import pytest
from pydantic import ValidationError

from slurmroll import Refused, Unreachable
from slurmroll.health import board
from slurmroll.rollout import repairs
from tests.health.samples import NODE, ascend, dcgm, dead_card, generic, nvsentinel, xid
from tests.support.engine import Crash
from tests.support.invariants import assert_healthy
from tests.support.rollouts import BudgetWatch, Verdicts, roll, unavailable

OTHER = "q-st-cr-2"
CUT = ascend(cut=[5])


def test_a_dead_card_drains_requeues_after_the_grace_and_replaces(make_ward):
    ward = make_ward(grace=200)
    job = ward.sim.submit_job("q", nodes=NODE)

    [receipt] = ward.report(dead_card())
    ward.run_for(150)
    assert unavailable(ward.sim) == {NODE} and not ward.sim.lost_jobs()
    ward.run_until(lambda: "returned to service" in ward.deeds())
    ward.run_for(200)

    assert ward.deeds() == [
        "asked to drain, requeue after 200 s, replace",
        f"requeued job(s) {job}",
        "replaced",
        "returned to service",
    ]
    assert ward.node().history[0].report == receipt.id and ward.node().state == "Healthy"
    assert ward.sim.replacements() == {NODE: 1} and ward.sim.job(job).state == "RUNNING"
    assert_healthy(ward, may_lose=[job])


@pytest.mark.parametrize(
    ("rule", "is_out", "is_requeued"),
    [
        ("ignore", False, False),
        ("drain", True, False),
        ("requeue", True, False),
        ({"action": "requeue", "requeue": "forced"}, True, True),
        ({"action": "replace", "requeue": "never"}, True, False),
    ],
)
def test_the_policy_decides(make_ward, rule, is_out, is_requeued):
    ward = make_ward(policy={"CardUnhealthy": rule})
    ward.sim.submit_job("q", nodes=NODE)

    ward.report(dead_card())
    ward.run_for(100)

    assert (bool(unavailable(ward.sim)), bool(ward.sim.lost_jobs())) == (is_out, is_requeued)
    assert not ward.sim.replacements()


def test_only_the_jobs_that_a_report_names_are_requeued(make_ward):
    ward = make_ward(policy={"CardUnhealthy": "requeue"}, grace=0)
    hit, _ = (ward.sim.submit_job("q", nodes=NODE) for _ in range(2))

    ward.report(dead_card(jobs=[hit]))
    ward.run_for(60)

    assert [lost.id for lost in ward.sim.lost_jobs()] == [hit]


def test_someone_elses_drain_is_neither_overwritten_nor_resumed(ward):
    ward.sim.submit_job("q", nodes=NODE)
    ward.sim.admin.drain([NODE], "ticket 7")

    ward.report(dead_card())
    ward.run_for(60)
    assert ward.node().detail == "left alone: ticket 7"
    ward.report(ascend())
    ward.run_for(200)

    assert ward.sim.slurm.nodes()[NODE].reason == "ticket 7" and not ward.sim.slurm.reservations()


def test_a_manual_resume_cancels_the_repair_though_the_reports_go_on(ward):
    ward.report(CUT)
    ward.run_for(60)

    ward.sim.admin.reserve(repairs.fence_of(NODE), ())
    ward.run_for(60)
    ward.report(CUT)
    ward.run_for(60)
    assert not unavailable(ward.sim) and ward.deeds()[-1] == "resumed by an administrator"

    ward.report(ascend(cut=[5, 6]))
    ward.run_for(40)
    assert unavailable(ward.sim) == {NODE}


def test_an_all_clear_counts_only_for_its_own_source_and_device(make_ward):
    ward = make_ward(policy={"CardUnhealthy": "drain"})
    ward.report(dcgm("Fail", "Fail"), nvsentinel(), node=NODE)

    ward.report(ascend(), generic(state="Healthy"), dcgm("Pass", "Skip"), node=NODE)
    ward.report(nvsentinel(processingStrategy="STORE_ONLY"))
    ward.report(dcgm("Pass", "Pass", test="pcie"), node=NODE)
    ward.run_for(200)
    assert [finding.device for finding in ward.node().findings] == ["GPU-1", "GPU-3"]
    ward.report(dcgm("Pass", "Pass"), node=NODE)
    ward.run_for(200)
    assert unavailable(ward.sim) == {NODE}

    ward.report(nvsentinel(isFatal=False, isHealthy=True))
    ward.run_for(200)
    assert_healthy(ward)


def test_duplicate_and_older_reports_are_dropped(make_ward):
    ward = make_ward(mode="record")

    def state_after(*reports):
        ward.report(*reports)
        return ward.node().state

    assert state_after(dead_card(time=200), ascend(time=100)) == "CardUnhealthy"
    assert state_after(ascend(time=300), dead_card(time=200)) == "Healthy"
    assert state_after(generic(id="a"), generic(state="Healthy"), generic(id="a")) == "Healthy"


def test_a_log_that_is_sent_again_replaces_nothing_again(ward):
    ward.report(xid(79), node=NODE)
    ward.run_until(lambda: "returned to service" in ward.deeds())

    ward.report(xid(79), node=NODE)
    ward.run_for(300)

    assert ward.sim.replacements() == {NODE: 1}


def test_silence_and_unreadable_reports_are_neither_fault_nor_recovery(ward):
    ward.report(CUT, generic(OTHER, "Unknown"))

    ward.report({"node": NODE, "annotations": {}})
    with pytest.raises(Refused):
        ward.report(ascend(time="soon"))
    ward.idle_step = 600
    ward.run_for(5000)

    assert unavailable(ward.sim) == {NODE} and not ward.sim.replacements()
    assert ward.node(OTHER).state == "Unknown"


def test_a_node_returns_only_after_an_unbroken_quiet_period(make_ward):
    ward = make_ward(quiet_period=200)
    for report in (CUT, ascend(), CUT, ascend()):
        ward.report(report)
        ward.run_for(120)
        assert unavailable(ward.sim) == {NODE}

    ward.run_for(120)

    assert_healthy(ward)


def test_a_fault_that_is_cleared_before_the_worker_reads_it_breaks_the_quiet(make_ward):
    ward = make_ward(quiet_period=200)
    ward.report(CUT)
    ward.report(ascend())
    ward.run_for(120)

    ward.report(CUT, ascend())
    ward.run_for(120)

    assert unavailable(ward.sim) == {NODE}


def test_a_node_that_keeps_failing_is_held_until_a_person_releases_it(make_ward):
    ward = make_ward(max_repairs=1)
    ward.report(dead_card())
    ward.run_until(lambda: "returned to service" in ward.deeds())

    ward.report(dead_card())
    ward.report(ascend())
    ward.run_for(400)
    assert "keeps failing" in ward.node().held and ward.client.health("lab").held == 1
    assert unavailable(ward.sim) == {NODE} and ward.sim.replacements() == {NODE: 1}

    ward.order(ward.client.release_nodes, NODE)
    assert_healthy(ward)


def test_a_replacement_that_fails_the_gate_is_held(make_ward, tmp_path):
    check = Verdicts(tmp_path / "check")
    check.exit_with(1)
    ward = make_ward(rollout={"check": check.argv})

    ward.report(dead_card())
    ward.run_until(lambda: ward.node().held)
    ward.report(ascend())
    ward.run_for(300)

    assert "no GPU" in ward.node().held and unavailable(ward.sim) == {NODE}


def test_a_job_is_requeued_only_so_often(make_ward):
    ward = make_ward(policy={"CardUnhealthy": "requeue"}, grace=0, max_requeues=1)
    job = ward.sim.submit_job("q")
    ward.report(dead_card())
    ward.run_until(lambda: ward.sim.lost_jobs() and ward.sim.job(job).state == "RUNNING")

    ward.report(dead_card(OTHER))
    ward.run_for(100)

    assert ward.node(OTHER).detail == f"job(s) {job} may not be requeued"
    assert ward.sim.job(job).state == "RUNNING" and len(ward.sim.lost_jobs()) == 1


def test_an_applications_error_never_replaces_hardware(ward):
    ward.report(xid(13) + xid(31), node=NODE)
    ward.run_for(60)

    assert_healthy(ward)
    with pytest.raises(ValidationError, match="no fault of the hardware"):
        ward.restart_with(policy={"ApplicationError": "replace"})


def test_repairs_and_a_rollout_share_the_budget(make_ward):
    ward = make_ward(4)
    watch = BudgetWatch(ward.sim)
    update = roll(ward, 4, max_unavailable=1)

    ward.report(dead_card("q-st-cr-3"), dead_card("q-st-cr-4"))
    ward.finish_rollouts()
    ward.run_for(200)

    assert watch.most == 1 and update.status().rollout.replaced == 4
    assert set(ward.sim.replacements().values()) == {1}
    assert_healthy(ward)


def test_nothing_is_touched_until_the_site_file_says_so_nor_an_excluded_node(ward):
    ward.restart_with()
    ward.report(dead_card(), dead_card(OTHER))
    ward.run_for(100)
    assert ward.deeds() == ["would replace, but the site file says record-only"]
    assert not unavailable(ward.sim) and not ward.sim.replacements()

    ward.restart_with(mode="repair", exclude="q-st-cr-[2-9]")
    ward.run_for(600)

    assert ward.sim.replacements() == {NODE: 1}
    assert ward.node(OTHER).withheld == "the site file excludes it"


def test_a_fault_of_no_machine_or_of_an_earlier_one_is_set_aside(make_ward):
    ward = make_ward(dynamic=1)

    ward.report(generic("nowhere"), generic("q-dy-cr-1"), generic(time=1000))
    ward.run_for(60)

    assert {n.node: n.findings[0].set_aside for n in ward.client.health("lab").nodes} == {
        "nowhere": "Slurm has no such node",
        "q-dy-cr-1": "the node is powered down",
        NODE: "the node has booted since",
    }
    assert_healthy(ward)


def test_a_report_waits_while_slurm_is_down(ward):
    ward.sim.admin.stop("slurmctld")
    ward.report(CUT)
    ward.run_for(40)
    assert "Slurm" in ward.node().withheld

    ward.sim.admin.start("slurmctld")
    ward.run_for(60)

    assert unavailable(ward.sim) == {NODE} and not ward.node().withheld


@pytest.mark.parametrize(
    "victim",
    [
        "slurmroll.health.database.Database.save",
        "slurmroll.rollout.repairs.ask",
        "slurmroll.health.board.HealthBoard.publish",
        "slurmroll.health.board.HealthBoard.discard_through",
    ],
)
def test_a_crash_within_a_turn_neither_loses_nor_repeats_a_report(ward, monkeypatch, victim):
    def die(*_):
        raise Crash

    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(victim, die)
        ward.report(dead_card())
    ward.start_worker()
    ward.run_for(600)

    assert ward.sim.replacements() == {NODE: 1} and ward.node().state == "Healthy"
    assert_healthy(ward)


def test_findings_come_back_after_redis_has_lost_them(ward):
    ward.report(CUT)
    ward.run_for(40)
    before = ward.client.health("lab")

    ward.redis.flushdb()
    ward.run_for(20)

    assert ward.client.health("lab") == before and before.faulty == 1


def test_a_full_inbox_refuses_and_loses_nothing(ward, monkeypatch):
    monkeypatch.setattr(board, "MAX_UNREAD", 2)

    with pytest.raises(Unreachable, match="2 reports wait"):
        ward.report(CUT, ascend(OTHER), ascend())
    ward.run_for(40)

    assert unavailable(ward.sim) == {NODE} and ward.client.health("lab").unread == 0
