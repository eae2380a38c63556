"""Real slurmdbd on real MariaDB, with its password in moto's Secrets Manager."""

import base64

from tests.flower.server import FlowerServer
from tests.lab import looking
from tests.support.aws import moto_in
from tests.support.changes import ended
from tests.support.invariants import everything_in
from tests.support.lab import database_settings, eventually, queue

PASSWORD, WRONG = "planted#right pass", "planted-wrong"
MUNGE_KEY = b"planted munge key, long enough to be one"


def accounted_job(lab):
    job = lab.sbatch(script="true")
    eventually(lambda: "COMPLETED" in lab.run("sacct", "-nXP", "-j", job, "-o", "State"), 60)


def test_accounting_outlives_a_queue_change_and_no_secret_is_ever_shown(
    make_lab, make_stack, redis_url, tmp_path
):
    lab = make_lab(accounting=True)
    lab.database.set_password(PASSWORD)
    lab.set_fleet_status("STOPPED")
    shown = []

    def submit(config):
        for command in (["plan"], ["submit", "--wait"]):
            done = real.cli(*command, config, "--cluster", "lab", "--provisioned")
            shown.append(done.stdout + done.stderr)
        return real.client.updates("lab")[0]

    with moto_in(lab) as aws, FlowerServer(redis_url, tmp_path) as flower:
        real = make_stack(lab=lab)
        key = {"MungeKeySecretArn": aws.secret(base64.b64encode(MUNGE_KEY).decode())}
        settings = {"Database": database_settings(aws.secret(PASSWORD))} | key
        eventually(
            lambda: "powered_down" in lab.node_flags("q-st-cr-2") & lab.node_flags("q-st-cr-1")
        )
        before = looking.files(lab), lab.slurmctld_pid()

        refused = submit(real.config(Database=database_settings(aws.secret(WRONG)), **key))
        assert refused.state == "refused" and before == (looking.files(lab), lab.slurmctld_pid())

        status = submit(real.config(**settings))
        assert ended(status) == ("succeeded", "applied"), status.error
        assert lab.site.munge.key_file.read_bytes() == MUNGE_KEY
        lab.set_fleet_status("RUNNING")
        accounted_job(lab)
        assert "pcdefault" in lab.run("sacctmgr", "-nP", "show", "accounts")

        slurmdbd = lab.supervised("slurmdbd")
        instance = slurmdbd.status().instance
        assert real.apply(real.config(queue(dynamic=4), **settings)).outcome == "applied"
        assert slurmdbd.status().instance == instance
        slurmdbd.stop()
        slurmdbd.start()
        eventually(lambda: lab.spawn(["sacctmgr", "-n", "show", "clusters"]).wait() == 0)
        accounted_job(lab)

        shown += [real.cli(*command).stdout for command in (["drift"], ["show"], ["history"])]
        assert "slurmroll.accounting" in [task["name"] for task in flower.steps(status.id)]
        shown += [repr(flower.tasks()), flower.log.read_text(), real.worker_log.read_text()]

    shown += [everything_in(real.raw_redis())]
    shown += [path.read_text("latin-1") for path in real.redis.directory.rglob("*.aof")]
    for secret in ("planted", base64.b64encode(MUNGE_KEY).decode()[:16]):
        assert not [text for text in shown if secret in text]
    small = [
        path for path in lab.directory.rglob("*") if path.is_file() and path.stat().st_size < 1e6
    ]
    holders = [path for path in small if b"right pass" in path.read_bytes()]
    assert holders and all(path.stat().st_mode & 0o077 == 0 for path in holders), holders
