"""Accounting and the munge key, with their secrets in moto's Secrets Manager."""

import base64

import pytest

from tests.support.changes import START, ended, states
from tests.support.invariants import everything_in
from tests.support.lab import cluster_config, database_settings, queue

PASSWORD = "first-password"
KEY = bytes(range(200, 256))


def accounted(secret, *queues, **keys):
    return cluster_config(*queues, Database=database_settings(secret, **keys))


def password_file(engine):
    return engine.site.slurm.etc_dir / "slurm_parallelcluster_slurmdbd.conf"


def set_password(engine, password):
    engine.sim.admin.create_database(database_settings()["UserName"], password)


@pytest.fixture
def secret(moto):
    return moto.secret(PASSWORD)


@pytest.fixture
def stopped(engine):
    set_password(engine, PASSWORD)
    engine.stop_fleet()
    return engine


def test_accounting_is_turned_on_and_its_password_is_never_open_to_others(stopped, secret):
    path, modes = password_file(stopped), set()

    def look(when, name):
        if PASSWORD in path.read_text():
            modes.add(path.stat().st_mode & 0o777)

    stopped.sim.set_hook(look)
    status = stopped.apply(accounted(secret))

    assert (status.state, states(status)["accounting"]) == ("succeeded", "succeeded")
    assert stopped.sim.accounting.answers() and not stopped.sim.accounting.unregistered()
    assert stopped.sim.is_enabled("slurmdbd") and modes == {0o600}
    assert PASSWORD not in everything_in(stopped.redis)


def test_a_wrong_password_is_caught_before_anything_live_changes(stopped, moto):
    status = stopped.apply(accounted(moto.secret("mistaken")))

    assert status.state == "refused" and stopped.calls() == []
    assert "mistaken" not in everything_in(stopped.redis)


def test_a_queue_change_touches_neither_the_password_nor_slurmdbd(make_engine, secret):
    engine = make_engine(accounted(secret))
    before = password_file(engine).read_text()

    assert engine.apply(accounted(secret, queue(dynamic=4))).state == "succeeded"

    assert password_file(engine).read_text() == before and PASSWORD in before
    assert not any(call.startswith("slurmdbd.") for call in engine.calls())


def test_nor_does_it_need_secrets_manager(make_engine, moto, secret):
    engine = make_engine(accounted(secret))
    moto.client("secretsmanager").delete_secret(SecretId=secret, ForceDeleteWithoutRecovery=True)

    status = engine.apply(accounted(secret, queue(dynamic=4)))

    assert status.state == "succeeded" and "password_kept" in [w.code for w in status.warnings]
    assert PASSWORD in password_file(engine).read_text()


def test_a_rotated_password_restarts_slurmdbd_and_nothing_else(make_engine, moto, secret):
    engine = make_engine(accounted(secret))
    set_password(engine, "second-password")
    moto.client("secretsmanager").put_secret_value(SecretId=secret, SecretString="second-password")

    assert ended(engine.apply(accounted(secret))) == ("succeeded", "applied")

    assert engine.sim.accounting.answers()
    assert {call.partition(".")[0] for call in engine.calls()} == {"files", "slurmdbd"}
    assert "second-password" not in everything_in(engine.redis)


def test_clearing_accounting_stops_slurmdbd_and_a_rollback_brings_it_back(make_engine, secret):
    engine = make_engine(accounted(secret))
    engine.stop_fleet()

    assert engine.apply(START).state == "succeeded"
    assert engine.sim.slurmdbd.status().state == "stopped" and not engine.sim.is_enabled("slurmdbd")
    assert PASSWORD not in password_file(engine).read_text()

    assert engine.finish(engine.client.rollback("lab")).state == "succeeded"
    assert engine.sim.accounting.answers()


@pytest.mark.parametrize("was_on", [False, True])
def test_an_undo_puts_slurmdbd_back_as_it_was(make_engine, secret, was_on):
    engine = make_engine(accounted(secret) if was_on else START)
    set_password(engine, PASSWORD)
    engine.stop_fleet()
    files = engine.files()
    engine.sim.faults.fail("slurm.reconfigure", passing=False)

    status = engine.apply(START if was_on else accounted(secret))

    assert ended(status) == ("failed", "restored") and engine.files() == files
    assert engine.sim.accounting.answers() == engine.sim.is_enabled("slurmdbd") == was_on


def test_an_external_slurmdbd_must_answer_first(stopped, moto):
    key = moto.secret(base64.b64encode(KEY).decode())
    config = cluster_config(ExternalSlurmdbd={"Host": "accounting"}, MungeKeySecretArn=key)

    assert stopped.apply(config, provisioned=True).state != "succeeded" and stopped.calls() == []
    stopped.sim.admin.set_external_slurmdbd("accounting")
    assert stopped.apply(config, provisioned=True).state == "succeeded"
    assert stopped.sim.slurmdbd.status().state == "stopped"


def test_the_munge_key_follows_its_secret_and_is_random_without_one(stopped, moto):
    encoded = base64.b64encode(KEY).decode()
    copy = stopped.site.parallelcluster.shared_dir / ".munge/.munge.key"

    status = stopped.apply(cluster_config(MungeKeySecretArn=moto.secret(encoded)), provisioned=True)

    assert states(status)["munge-key"] == "succeeded" and stopped.sim.munge_runs_with(KEY)
    assert (copy.read_bytes(), copy.stat().st_mode & 0o777) == (KEY, 0o600)
    assert encoded not in everything_in(stopped.redis)
    assert stopped.apply(START, provisioned=True).state == "succeeded"
    assert copy.read_bytes() != KEY and stopped.sim.munge_runs_with(copy.read_bytes())


def test_a_failed_change_of_munge_key_brings_the_old_one_back(stopped, moto):
    old = stopped.site.munge.key_file.read_bytes()
    stopped.sim.faults.fail("munge.start", passing=False)
    config = cluster_config(MungeKeySecretArn=moto.secret(base64.b64encode(KEY).decode()))

    assert ended(stopped.apply(config, provisioned=True)) == ("failed", "restored")
    assert stopped.sim.munge_runs_with(old) and stopped.sim.slurm.ping()


@pytest.mark.parametrize("value", ["not base64!", "c2hvcnQ="])
def test_a_secret_that_is_no_munge_key_is_refused_without_being_shown(stopped, moto, value):
    status = stopped.apply(cluster_config(MungeKeySecretArn=moto.secret(value)), provisioned=True)

    assert status.error.code == "bad_munge_key" and value not in everything_in(stopped.redis)


def test_a_newer_controller_follows_a_change_of_database_its_undo_and_its_rollback(
    make_engine, secret
):
    engine = make_engine(accounted(secret), simulator={"slurm_version": "24.11"})
    other = accounted(secret, DatabaseName="other")
    engine.sim.faults.fail("slurm.reconfigure", passing=False)

    failed = engine.apply(other)

    assert ended(failed) == ("failed", "restored"), failed.error
    assert engine.finish(engine.client.retry(failed.id)).state == "succeeded"
    assert engine.finish(engine.client.rollback("lab")).state == "succeeded"
    assert engine.sim.slurm.ping() and not engine.sim.accounting.unregistered()


def test_an_adopted_password_needs_no_quotes_to_be_the_same(make_engine, secret):
    engine = make_engine(accounted(secret))
    path = password_file(engine)
    path.write_text(path.read_text().replace(f'"{PASSWORD}"', PASSWORD))

    assert engine.plan(accounted(secret)).is_empty


def test_an_undo_keeps_a_rotated_password_since_the_old_one_is_dead(make_engine, moto, secret):
    engine = make_engine(accounted(secret))
    set_password(engine, "second-password")
    moto.client("secretsmanager").put_secret_value(SecretId=secret, SecretString="second-password")
    engine.sim.faults.fail("slurm.reconfigure", passing=False)

    assert ended(engine.apply(accounted(secret, queue(dynamic=4)))) == ("failed", "restored")
    assert engine.sim.accounting.answers()


def test_a_rollback_does_not_hang_on_a_secret_that_is_being_rotated(make_engine, moto, secret):
    engine = make_engine(accounted(secret))
    engine.apply(accounted(secret, queue(dynamic=4)))
    moto.client("secretsmanager").put_secret_value(SecretId=secret, SecretString="not-yet")

    assert engine.finish(engine.client.rollback("lab")).state == "succeeded"
    assert PASSWORD in password_file(engine).read_text()


@pytest.mark.parametrize("adopt", [True, False])
def test_a_rollback_brings_back_the_clusters_own_munge_key(make_engine, moto, adopt):
    engine = make_engine(adopt=adopt)
    engine.stop_fleet()
    own = engine.site.munge.key_file.read_bytes()
    config = cluster_config(MungeKeySecretArn=moto.secret(base64.b64encode(KEY).decode()))
    engine.apply(config, instance_types=engine.instance_types)
    assert engine.sim.munge_runs_with(KEY)

    engine.finish(engine.client.rollback("lab"))

    assert engine.sim.munge_runs_with(own)


def test_the_munge_key_stays_if_nodes_boot_after_the_plan(stopped, moto):
    config = cluster_config(MungeKeySecretArn=moto.secret(base64.b64encode(KEY).decode()))
    update = stopped.submit(config)
    stopped.run_until(stopped.head.journal.attempt_ids)

    stopped.sim.admin.set_fleet_status("RUNNING")
    stopped.sim.advance(400)

    assert stopped.finish(update).error.code == "nodes_hold_munge_key"
    assert "munge.stop" not in stopped.calls()
