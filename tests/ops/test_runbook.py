"""One head node's life, by the runbook's own commands, under real systemd in a lab."""

import pytest

from tests.ops.head_node import (
    WORKER,
    commands_under,
    follow,
    fresh_head_node,
    grown,
    shell,
    shown,
    slurmroll,
)
from tests.support.lab import cluster_config, eventually, queue

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("units"), pytest.mark.timeout(600)]

SERVICES = [f"slurmroll-{name}.service" for name in ("redis", "flower", "api", "worker")]


@pytest.fixture(scope="module")
def lab(tmp_path_factory, venv):
    with fresh_head_node(tmp_path_factory, venv) as lab:
        controller = lab.slurmctld_pid()
        follow(lab, *commands_under("Install on a head node"))
        assert lab.slurmctld_pid() == controller
        yield lab


def processes(lab):
    return {unit: shown(lab, unit, "MainPID") for unit in SERVICES}


def apply(lab, config, update_id, *options):
    return slurmroll(lab, "submit", config, "--id", update_id, "--wait", *options)["outcome"]


def test_everything_runs_starts_at_boot_and_is_closed_to_other_users(lab):
    for unit in [*SERVICES, "slurmroll-recover.timer"]:
        state = (shown(lab, unit, "ActiveState"), shown(lab, unit, "UnitFileState"))
        assert state == ("active", "enabled"), unit
    assert "worker" in {finding["code"] for finding in slurmroll(lab, "doctor")["findings"]}

    token = "$(slurmroll token create prometheus --scope read --all-clusters)"
    metrics = follow(lab, f'curl -sS -H "Authorization: Bearer {token}" 127.0.0.1:8080/metrics')
    assert 'slurmroll_worker_up{cluster="lab"} 1.0' in metrics

    for attempt in ("slurmroll list", "cat /etc/slurmroll/flower-login"):
        done = shell(lab, f"setpriv --reuid=4242 --regid=4242 --clear-groups {attempt}")
        assert "Permission denied" in done.stderr


def test_installing_again_changes_nothing(lab):
    def files():
        return lab.run("ls", "-lRi", "--full-time", "/etc/slurmroll", "/etc/systemd/system/")

    before = (files(), processes(lab))

    report = slurmroll(lab, "init", "--install")

    assert (files(), processes(lab)) == before
    assert "installed" not in {finding["code"] for finding in report["findings"]}


def test_a_failed_step_is_run_again(lab, tmp_path):
    log = tmp_path / "missing/jobs.log"
    settings = [{"JobCompType": "jobcomp/filetxt"}, {"JobCompLoc": str(log)}]
    config = tmp_path / "cluster.yaml"
    config.write_text(cluster_config(queue(), CustomSlurmSettings=settings))
    slurmroll(lab, "submit", config, "--id", "log", "--wait", exit_code=1)
    look, retry = (f"ID=log\n{block}" for block in commands_under("Re-run a failed step"))

    assert "restored" in shell(lab, look).stdout
    log.parent.mkdir()
    follow(lab, retry)

    assert str(log) in lab.run("scontrol", "show", "config")


def test_a_restored_backup_has_its_records_and_replays_nothing(lab, tmp_path):
    assert apply(lab, grown(tmp_path, 3), "before") == "applied"
    slurmroll(lab, "pause")
    slurmroll(lab, "submit", grown(tmp_path, 9), "--id", "unwanted")
    slurmroll(lab, "submit", grown(tmp_path, 4), "--id", "wanted")
    follow(lab, *commands_under("Back up Redis"))
    slurmroll(lab, "cancel", "unwanted")
    slurmroll(lab, "resume")
    assert apply(lab, grown(tmp_path, 5), "after") == "applied"
    history = slurmroll(lab, "history")

    restore, review = commands_under("Restore Redis")
    follow(lab, restore)

    states = {update["id"]: update["state"] for update in slurmroll(lab, "list")}
    assert (states["before"], states["unwanted"], states["wanted"]) == (
        ("succeeded", "queued", "queued")
    )
    assert "after" not in states

    follow(lab, review)
    slurmroll(lab, "resume")

    assert apply(lab, grown(tmp_path, 5), "same-again") == "unchanged"
    assert slurmroll(lab, "history")[: len(history)] == history
    nodes = lab.run("sinfo", "--all", "--Node")
    assert ("q-dy-cr-5" in nodes, "q-dy-cr-6" in nodes) == (True, False)
    lab.run("systemctl", "restart", "slurmroll-redis")
    eventually(lambda: "succeeded" in shell(lab, "slurmroll status same-again").stdout)


def test_a_damaged_backup_replaces_nothing(lab):
    follow(lab, *commands_under("Back up Redis"))
    lab.run("truncate", "--size=-20", "/var/backups/slurmroll/redis.rdb")
    before = processes(lab)

    assert shell(lab, commands_under("Restore Redis")[0]).returncode != 0

    assert processes(lab) == before


def test_an_upgrade_restarts_our_code_and_keeps_the_administrator_s_choices(lab, tmp_path):
    follow(lab, "echo '# mine' >>/etc/slurmroll/site.yaml; systemctl disable --now slurmroll-api")
    follow(lab, f"echo '# of an earlier version' >>/etc/systemd/system/{WORKER}")
    before = processes(lab)

    follow(lab, "touch /opt/slurmroll/lib/*/site-packages/slurmroll_apps/*/*.py")  # as pip does
    follow(lab, *commands_under("Upgrade"))

    restarted = {unit for unit, pid in processes(lab).items() if pid != before[unit]}
    assert restarted == {"slurmroll-flower.service", WORKER}
    assert "earlier version" not in lab.run("systemctl", "cat", WORKER)
    assert "# mine" in lab.run("cat", "/etc/slurmroll/site.yaml")
    assert apply(lab, grown(tmp_path, 7), "upgraded") == "applied"


def test_uninstalling_leaves_the_cluster_and_nothing_of_ours(lab):
    job, nodes = lab.sbatch(), lab.run("sinfo", "--all", "--Node", "--format=%N")
    eventually(lambda: lab.job_state(job) == "RUNNING", 60)

    follow(lab, "\n".join(commands_under("Uninstall")))

    assert lab.run("find", "/etc/", "/opt", "/var/lib", "/run", "-name", "*slurmroll*") == ""
    assert "slurmroll" not in lab.run("cat", "/etc/passwd", "/etc/group")
    assert "slurmroll-" not in lab.run("systemctl", "list-units", "--state=active,activating")
    assert lab.run("sinfo", "--all", "--Node", "--format=%N") == nodes
    assert lab.job_state(job) == "RUNNING"
    assert lab.supervised("clustermgtd").status().state == "running"
