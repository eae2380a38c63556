"""slurmdbd, its database and munge, for real in the lab and on the simulator."""

import os
import re
from pathlib import Path

import pytest

from slurmroll import dialects
from slurmroll.cluster.accounting import password_line, with_password
from slurmroll.cluster.interface import FileState
from slurmroll.errors import Fault, PassingFault, Refused
from slurmroll_apps.lab import LabDatabase
from tests.cluster.benches import RealBench, inputs_of, simulated_bench
from tests.support.lab import (
    UNUSED_SECRET,
    cluster_config,
    cluster_in,
    database_settings,
    eventually,
    queue,
    require_lab,
    running_lab,
)

QUEUE = queue(static=1)
PLAIN = cluster_config(QUEUE)
LOCAL = cluster_config(QUEUE, Database=database_settings())
EXTERNAL = cluster_config(
    QUEUE,
    ExternalSlurmdbd={"Host": LabDatabase.EXTERNAL.host, "Port": LabDatabase.EXTERNAL.port},
    MungeKeySecretArn=UNUSED_SECRET,
)
PASSWORD = "a #b\\ 'c' pä€ss\\"
UNWRITABLE = ['a" b', 'a "b', '"ab"', "ab\n", "a\rb", "a\0b"]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with running_lab(tmp_path_factory, PLAIN, accounting=True, clustermgtd=False) as lab:
        yield lab


@pytest.fixture(scope="module")
def real_bench(lab):
    return RealBench(lab)


@pytest.fixture(params=["real", "simulated"])
def bench(request, tmp_path):
    """Without accounting in its files, and with slurmdbd stopped."""
    if request.param == "real":
        return tidied(request.getfixturevalue("real_bench"))
    bench = simulated_bench(tmp_path, PLAIN)
    with (bench.site.parallelcluster.etc_dir / "cfnconfig").open("a") as cfnconfig:
        cfnconfig.write("cfn_cluster_user=ec2-user\n")
    return tidied(bench)


def tidied(bench):
    bench.cluster.slurmdbd.stop()
    bench.set_password(PASSWORD)
    install(bench, PLAIN)
    return bench


def slurm_files(site, config, password=PASSWORD):
    newer = site.parallelcluster.model_copy(update={"version": "3.11"})
    revision = dialects.render(
        inputs_of(config), site.model_copy(update={"parallelcluster": newer})
    )
    return {
        file.path: FileState(with_password(file.content, password), None, None, file.mode)
        for file in revision.files
        if Path(file.path).parent == site.slurm.etc_dir
    }


def install(bench, config, password=PASSWORD):
    for path, state in slurm_files(bench.site, config, password).items():
        bench.cluster.files.write(path, state)


def start_slurmdbd(bench, password=PASSWORD, config=LOCAL):
    bench.cluster.slurmdbd.stop()
    install(bench, config, password)
    bench.cluster.slurmdbd.set_enabled(True)
    bench.cluster.slurmdbd.start()


def database_of(bench, **changes):
    return dialects.render(inputs_of(LOCAL), bench.site).database.model_copy(update=changes)


def test_accounting_is_registered_before_the_controller_knows_of_it(bench):
    accounting = bench.cluster.accounting
    assert not accounting.answers()
    start_slurmdbd(bench)
    bench.until(accounting.answers)
    assert {"cluster lab", "account pcdefault", "administrator ec2-user"} <= set(
        accounting.unregistered()
    )

    accounting.register()
    accounting.register()

    assert accounting.unregistered() == []
    assert bench.cluster.slurm.ping()


def test_with_a_wrong_password_slurmdbd_lives_and_never_answers(bench):
    start_slurmdbd(bench, "wrong")
    bench.cluster.clock.sleep(bench.scheduling_round / 2)

    assert bench.cluster.slurmdbd.status().state == "running"
    assert not bench.cluster.accounting.answers()
    with pytest.raises(PassingFault):
        bench.cluster.accounting.unregistered()


def test_a_wrong_password_lasts_and_an_absent_database_may_pass(bench):
    accounting, database = bench.cluster.accounting, database_of(bench)
    accounting.check_login(database, PASSWORD)

    with pytest.raises(Fault) as wrong:
        accounting.check_login(database, "hunter2")
    bench.set_database_reachable(False)
    with pytest.raises(PassingFault) as absent:
        accounting.check_login(database, PASSWORD)
    bench.set_database_reachable(True)

    assert (type(wrong.value), wrong.value.code) == (Fault, "database_login_refused")
    assert absent.value.code == "database_unreachable"
    assert "hunter2" not in repr(vars(wrong.value))


def test_an_external_slurmdbd_is_reached_and_registered_with(bench):
    accounting = bench.cluster.accounting
    with pytest.raises(PassingFault, match="accounting:16819"):
        accounting.check_reachable(LabDatabase.EXTERNAL)

    bench.start_external_slurmdbd()
    accounting.check_reachable(LabDatabase.EXTERNAL)
    install(bench, EXTERNAL)
    accounting.register()

    assert accounting.unregistered() == []
    assert bench.cluster.slurmdbd.status().state == "stopped"


def test_munge_reads_its_key_at_a_start_and_fails_on_a_short_one(bench):
    munge, key_file = bench.cluster.munge, bench.site.munge.key_file
    key_file.write_bytes(b"short")
    assert bench.cluster.slurm.ping()

    munge.stop()
    munge.start()
    bench.until(lambda: munge.status().state == "failed")
    assert "32" in munge.recent_output()

    key_file.write_bytes(os.urandom(64))
    munge.start()
    bench.until(bench.cluster.slurm.ping)


@pytest.mark.parametrize(
    ("grant", "code"),
    [
        ("ALL ON wanted.*", None),
        ("ALL ON `want%`.*", None),
        ("ALL ON other.*", "database_rights_missing"),
        ("SELECT, INSERT ON wanted.*", "database_rights_missing"),
        ("CREATE, SELECT ON wanted.*", "database_rights_missing"),
    ],
)
@pytest.mark.parametrize("exists", [False, True])
def test_the_rights_are_checked_and_nothing_is_created(lab, real_bench, grant, code, exists):
    lab.database.sql(
        f"CREATE OR REPLACE USER guest IDENTIFIED BY 'x'; GRANT {grant} TO guest;"
        f"{'CREATE OR REPLACE DATABASE' if exists else 'DROP DATABASE IF EXISTS'} wanted"
    )
    database, found = database_of(real_bench, user="guest", name="wanted"), None

    try:
        real_bench.cluster.accounting.check_login(database, "x")
    except Fault as fault:
        found = fault.code

    assert found == code
    assert bool(lab.database.sql("SHOW DATABASES LIKE 'wanted'")) == exists


def test_the_rehearsal_passes_with_accounting_and_copies_no_password(lab, real_bench, tmp_path):
    tidied(real_bench)
    files = slurm_files(lab.site, LOCAL, "hunter2")
    changes = {path: state.content for path, state in files.items()}
    rehearsal = real_bench.cluster.rehearse(changes)
    assert (rehearsal.complete, list(rehearsal.findings)) == (True, [])

    # A controller that says which of its files hold the password, and which hold a known line.
    program = tmp_path / "slurmctld"
    program.write_text('#!/bin/sh\necho "fatal: in" $(grep -rl hunter2 .) - $(grep -l Nodes= *)\n')
    program.chmod(0o755)
    paths = lab.site.slurm.model_copy(update={"sbin_dir": tmp_path})
    seen = cluster_in(lab, lab.site.model_copy(update={"slurm": paths})).rehearse(changes)
    assert "in - slurm.conf" in seen.findings[0].message


@pytest.mark.parametrize("password", UNWRITABLE)
def test_a_password_that_slurm_cannot_read_is_refused_unseen(password):
    with pytest.raises(Refused) as raised:
        password_line(f"{password[0]}hunter2{password[1:]}")

    assert "hunter2" not in str(raised.value)


@pytest.mark.long
@pytest.mark.parametrize("password", ['a"b#', '"ab', 'ab"', '"a"b"', '"', " a\tb ", "a\\#b=%c$x"])
def test_slurmdbd_reads_back_a_password_with_any_sign(real_bench, password):
    real_bench.set_password(password)

    start_slurmdbd(real_bench, password)

    real_bench.until(real_bench.cluster.accounting.answers, 10)


@pytest.mark.long
def test_the_login_uses_tls_where_the_server_offers_it(lab, real_bench, tmp_path):
    require_lab("openssl")
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    request = ("req", "-x509", "-nodes", "-subj", "/CN=database")
    lab.run("openssl", *request, "-keyout", key, "-out", certificate)
    lab.supervised("mariadb").stop()
    with lab.database.options_file.open("a") as options:
        options.write(f"ssl-key={key}\nssl-cert={certificate}\n")
    lab.database.start()
    lab.database.sql("GRANT ALL ON lab.* TO careful IDENTIFIED BY 'x' REQUIRE SSL")
    accepted = "SHOW GLOBAL STATUS LIKE 'Ssl_finished_accepts'"
    before = lab.database.sql(accepted)

    real_bench.cluster.accounting.check_login(database_of(real_bench, user="careful"), "x")

    assert int(lab.database.sql(accepted).split()[1]) > int(before.split()[1])


@pytest.mark.long
@pytest.mark.parametrize("kind", ["real", "simulated"])
def test_the_controller_needs_slurmdbd_only_without_saved_associations(kind, make_lab, tmp_path):
    is_real = kind == "real"
    bench = (
        RealBench(make_lab(PLAIN, accounting=True)) if is_real else simulated_bench(tmp_path, PLAIN)
    )
    controller = tidied(bench).cluster.slurmctld
    install(bench, LOCAL)
    controller.stop()
    # A real one saves these even without accounting. The simulated one does not.
    for name in ("assoc_mgr_state", "last_tres"):
        (bench.site.slurm.etc_dir.parent / "spool" / name).unlink(missing_ok=True)
    controller.start()
    # 22.05 exits, and 24.11 keeps trying.
    bench.until(lambda: re.search("fatal: |Retrying initial", controller.recent_output()))
    assert not bench.cluster.slurm.ping()

    start_slurmdbd(bench)
    bench.until(bench.cluster.accounting.answers)
    bench.cluster.accounting.register()
    bench.restart_controller()
    bench.cluster.slurmdbd.stop()
    bench.restart_controller()

    assert controller.status().state == "running"


@pytest.mark.long
@pytest.mark.parametrize("kind", ["real", "simulated"])
def test_on_24_11_registering_lets_the_controller_take_each_databases_id(kind, make_lab, tmp_path):
    if kind == "real":
        require_lab("debootstrap")
        bench = RealBench(make_lab(PLAIN, accounting=True, slurm="24.11"))
    else:
        bench = simulated_bench(tmp_path, PLAIN, simulator={"slurm_version": "24.11"})
    cluster, job_id = tidied(bench).cluster, bench.running_job("q-st-cr-1")

    for name in ("lab_one", "lab_two", "lab_one"):
        config = cluster_config(QUEUE, Database=database_settings(DatabaseName=name))
        start_slurmdbd(bench, config=config)
        bench.until(cluster.accounting.answers)
        cluster.accounting.register()
        bench.restart_controller()
        assert bench.job(job_id).state == "RUNNING"

    start_slurmdbd(bench)
    bench.until(cluster.accounting.answers)
    cluster.slurmctld.stop()
    cluster.slurmctld.start()
    bench.until(lambda: "CLUSTER ID MISMATCH" in cluster.slurmctld.recent_output())


@pytest.mark.long
@pytest.mark.parametrize("manager", ["supervisord", "systemd"])
def test_a_lab_made_with_accounting_records_jobs_across_a_reboot(make_lab, manager):
    lab = make_lab(LOCAL, accounting=True, manager=manager)
    assert cluster_in(lab).accounting.unregistered() == []
    lab.sbatch("--job-name=counted", script="true")
    recorded = ("sacct", "--starttime=now-1hour", "-XPn", "--format=JobName,State")
    eventually(lambda: "counted|COMPLETED" in lab.run(*recorded))

    lab.stop()
    lab.start()

    assert "counted|COMPLETED" in lab.run(*recorded)
