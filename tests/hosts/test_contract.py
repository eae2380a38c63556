"""What holds for `Hosts` over OpenSSH and in the simulator alike."""

import pytest

from slurmroll.cluster.hosts import (
    Control,
    Entry,
    MakeDirectory,
    Remove,
    Seen,
    SetAccess,
    Unseen,
    Visit,
    Write,
)
from slurmroll.cluster.interface import FileState
from tests.hosts.benches import OTHERS, RealBench, SimulatedBench
from tests.support.hosts import running_hosts

TEXT = FileState("text\n", "root", "root", 0o644)


@pytest.fixture(scope="module", params=["real", "simulated"])
def bench(request, tmp_path_factory, short_dir):
    if request.param == "simulated":
        yield SimulatedBench(tmp_path_factory.mktemp("head"))
        return
    with running_hosts(tmp_path_factory, OTHERS) as lab:
        yield RealBench(lab, state_dir=short_dir, ssh={"connect_timeout": 6})


def new_key(bench, text):
    return Write(str(bench.site.munge.key_file), FileState(text, "munge", "munge", 0o400))


@pytest.mark.parametrize("content", ["", "no newline", "a\r\n\n\n", "\0é\udcff"], ids=ascii)
def test_a_file_comes_back_as_it_was_written_and_only_on_that_host(bench, content):
    path, state = "/etc/new/below/file", FileState(content, "slurm", "munge", 0o640)

    seen = bench.do("n1", Write(path, state), files=[path], entries=["/etc/new"])

    assert seen.files[path] == bench.file("n1", path) == state
    assert bench.do("n1", files=[path], known=[content, "other"]).files[path] == state
    assert seen.entries["/etc/new"] == Entry("root", "root", 0o755, is_directory=True)
    assert bench.file("n2", path) is None


def test_the_head_node_is_served_like_any_other(bench):
    path = f"{bench.site.slurm.etc_dir}/own"

    assert bench.do(bench.head, Write(path, TEXT), files=[path]).files[path] == TEXT
    assert bench.hosts.is_this_machine(bench.head)
    assert bench.file("n1", path) is None and not bench.hosts.is_this_machine("n1")


def test_acts_may_be_repeated(bench):
    acts = (MakeDirectory("/etc/twice"), Write("/etc/twice/f", TEXT), Remove("/etc/twice/f"))

    seen = bench.do("n1", *acts, *acts, Remove("/etc/twice/f"), entries=["/etc/twice/f"])

    assert seen.entries == {"/etc/twice/f": None}


def test_access_changes_only_in_the_parts_that_are_given(bench):
    folder, file = "/etc/access", "/etc/access/f"
    acts = (SetAccess(folder, owner="slurm", mode=0o2750), SetAccess(folder, mode=0o700))

    seen = bench.do(
        "n1", Write(file, TEXT), *acts, SetAccess(file, group="munge"), entries=[folder, file]
    )

    assert seen.entries == {
        folder: Entry("slurm", "root", 0o700, is_directory=True),
        file: Entry("root", "munge", 0o644, is_directory=False),
    }


@pytest.mark.parametrize(
    "act",
    [
        SetAccess("/etc/stops/missing", mode=0o600),
        MakeDirectory("/etc/stops/first"),
        Write("/etc/stops/first/below", TEXT),
        Write("/etc/stops", TEXT),
        Remove("/etc/stops"),
    ],
    ids=lambda act: f"{type(act).__name__}-{act.path}",
)
def test_acts_end_at_the_first_that_fails_and_the_look_follows(bench, act):
    first, last = "/etc/stops/first", "/etc/stops/last"

    seen = bench.visit("n1", Write(first, TEXT), act, Write(last, TEXT), files=[first, last])

    assert (seen.done, seen.fault.code) == (1, "file_error")
    assert "on n1" in seen.fault.message
    assert seen.files == {first: TEXT, last: None}


def test_a_directory_is_not_taken_for_a_missing_file(bench):
    seen = bench.visit("n1", files=["/etc"])

    assert isinstance(seen, Unseen) and seen.refused and "/etc" in seen.reason


def test_each_start_of_a_daemon_is_a_new_instance(bench):
    def after(*verbs):
        acts = (Control(verb, "munge") for verb in verbs)
        return bench.do("n1", *acts, daemons=["munge"]).daemons["munge"]

    bench.do("n1", new_key(bench, "k" * 32))
    first = after("start", "enable")

    assert (first.state, first.enabled) == ("running", True)
    assert after("start") == first
    assert after("restart").instance not in ("", first.instance)
    stopped = after("stop", "stop", "disable")
    assert (stopped.state, stopped.instance, stopped.enabled) == ("stopped", "", False)


def test_a_daemon_that_dies_at_its_start_says_why(bench):
    seen = bench.visit(
        "n1", new_key(bench, "short"), Control("restart", "munge"), daemons=["munge"]
    )

    assert (seen.done, seen.fault.code) == (1, "service_failed")
    assert "32" in seen.fault.message
    assert seen.daemons["munge"].state == "failed"


@pytest.mark.long
def test_a_host_that_is_down_holds_up_no_other_and_boots_with_what_it_had(bench):
    visits = dict.fromkeys(["n1", "n2"], Visit([Write("/etc/meanwhile", TEXT)]))
    bench.do("n2", new_key(bench, "k" * 32), Control("enable", "munge"))
    bench.take_down("n2")

    results = bench.hosts.visit(bench.roster(), visits)
    bench.bring_up("n2")

    assert isinstance(results["n1"], Seen) and results["n1"].done == 1
    assert isinstance(results["n2"], Unseen) and not results["n2"].refused
    bench.until(lambda: isinstance(bench.visit("n2"), Seen))
    assert bench.file("n2", "/etc/meanwhile") is None
    assert bench.daemon("n2", "munge").state == "running"


@pytest.mark.long
def test_each_controller_is_asked_for_its_own_role(bench):
    head = bench.head
    text = (
        f"ClusterName=lab\nSlurmctldHost={head}\nSlurmctldHost=backup\nSlurmUser=slurm\n"
        "StateSaveLocation=/var/spool/slurmctld\nNodeName=n1\n"
        "PartitionName=batch Nodes=n1\nMailProg=/bin/true\n"
    )
    conf = Write(str(bench.site.slurm.conf), FileState(text, "root", "root", 0o644))
    start = (Control("restart", "munge"), Control("restart", "slurmctld"))
    bench.do(head, new_key(bench, "k" * 32), conf, *start)
    bench.until(lambda: bench.hosts.controllers() == {head: "in_control", "backup": "down"})

    bench.do("backup", new_key(bench, "k" * 32), conf, *start)
    bench.until(lambda: bench.hosts.controllers() == {head: "in_control", "backup": "standby"})

    bench.take_over()
    bench.until(lambda: bench.hosts.controllers() == {head: "down", "backup": "in_control"}, 60)
