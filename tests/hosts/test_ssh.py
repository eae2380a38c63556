"""What is particular to OpenSSH and to a real shell at the other end."""

from contextlib import contextmanager

import pytest

from slurmroll.cluster.commands import Result
from slurmroll.cluster.hosts import Control, MakeDirectory, Remove, Seen, SetAccess, Unseen, Write
from slurmroll.cluster.interface import FileState
from slurmroll.cluster.ssh.transport import why_unseen
from slurmroll.revision import Address
from tests.hosts.benches import RealBench
from tests.support.hosts import running_hosts

TEXT = FileState("text\n", "root", "root", 0o644)
MARK = "/run/was-run"  # each host of the lab has its own /run
AWKWARD = [
    f"$(touch {MARK})",
    f"`touch {MARK}`",
    f"'; touch {MARK}; '",
    f'"; touch {MARK}; "',
    "-rf * ~ $HOME %h \\",
    "é \t \udcff",
]
KNOWN_HOSTS = "/etc/ssh/ssh_known_hosts"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with running_hosts(tmp_path_factory, ["n1", "n2"]) as lab:
        yield lab
        assert not any(lab[host].inside(MARK).exists() for host in ("head", "n1", "n2"))


@pytest.fixture(scope="module")
def bench(lab, short_dir):
    return RealBench(lab, state_dir=short_dir)


@pytest.fixture(scope="module")
def trusting(lab):
    """It has no kept connections, and asks for no check of host keys."""
    options = ["StrictHostKeyChecking=no", "ControlPath=none"]
    return RealBench(lab, state_dir=lab.directory / ("long" * 30), ssh={"options": options})


@contextmanager
def replaced(path, text):
    before = path.read_text()
    path.write_text(text)
    try:
        yield
    finally:
        path.write_text(before)


def key_of(lab, host):
    return (lab.directory / f"keys/{host}.pub").read_text()


@pytest.mark.parametrize("text", AWKWARD, ids=ascii)
def test_paths_and_contents_stay_text(lab, bench, text):
    folder = f"/etc/awkward/{text}"
    path, gone = f"{folder}/{text}", f"{folder}/gone {text}"
    state = FileState(f"{text}\n}}\n@slurmroll end\n", "root", "root", 0o600)
    acts = (MakeDirectory(folder), Write(gone, TEXT), Write(path, state), Remove(gone))

    seen = bench.do("n1", *acts, SetAccess(path, "root"), files=[path, gone])

    assert seen.files == {path: state, gone: None}
    assert lab["n1"].inside(path).read_text(errors="surrogateescape") == state.content
    assert not lab["n1"].inside(MARK).exists()


def test_owners_and_unit_names_stay_text(lab, bench):
    for text in AWKWARD[:5]:
        seen = bench.visit("n1", Write("/etc/owned/f", FileState("", text, text, 0o600)))
        assert seen.fault.code == "unknown_owner"
    assert not list(lab["n1"].inside("/etc/owned").iterdir())

    odd = RealBench(lab, services={"munge": {"manager": "systemd", "name": "".join(AWKWARD[:4])}})
    seen = odd.visit("n1", Control("stop", "munge"), Control("start", "munge"), daemons=["munge"])

    assert (seen.done, seen.fault.code) == (1, "service_missing")
    assert seen.daemons["munge"].state == "missing"
    assert not lab["n1"].inside(MARK).exists()


@pytest.mark.parametrize(
    "text", [*AWKWARD, f"-oProxyCommand=touch {MARK}", "-V", "n1\n"], ids=ascii
)
def test_what_cannot_name_a_host_or_a_user_never_reaches_ssh(lab, bench, text):
    for host, address in (
        (text, None),
        ("n1", Address.model_construct(host=text)),
        ("n1", Address.model_construct(user=text)),
    ):
        seen = bench.visit(host, address=address)
        assert isinstance(seen, Unseen) and seen.refused and "cannot name" in seen.reason
    assert not lab.inside(MARK).exists()


@pytest.mark.parametrize("path", ["relative", "/etc/two\nlines", "/etc/\0"], ids=ascii)
def test_a_visit_with_a_path_that_no_host_could_have_does_nothing(bench, path):
    seen = bench.visit("n1", Write("/etc/before-bad", TEXT), Write(path, TEXT))

    assert isinstance(seen, Unseen) and seen.refused and "absolute path" in seen.reason
    assert bench.file("n1", "/etc/before-bad") is None


@pytest.mark.parametrize(("listed", "why"), [("", "is not in known_hosts"), ("n1", "not the one")])
def test_nothing_is_sent_to_a_host_whose_key_is_not_verified(lab, trusting, listed, why):
    known = f"n2 {key_of(lab, listed)}" if listed else ""
    with replaced(lab.inside(KNOWN_HOSTS), known):
        for address in (None, Address(host=lab["n2"].address)):
            seen = trusting.visit("n2", Write("/etc/secret", TEXT), address=address)
            assert isinstance(seen, Unseen) and seen.refused and why in seen.reason

    assert not lab["n2"].inside("/etc/secret").exists()
    assert not lab.inside("/run/root/.ssh/known_hosts").exists()


def test_a_key_may_be_listed_under_the_name_of_a_host_that_has_an_address(lab, trusting):
    assert isinstance(trusting.visit("n2", address=Address(host=lab["n2"].address)), Seen)
    assert trusting.visit("n2", address=Address(host=lab["n1"].address)).refused


def test_visits_share_one_login(lab, bench):
    log = lab.directory / "log/n2/sshd.log"
    before = log.read_text()

    for _ in range(3):
        bench.do("n2", Write("/etc/again", TEXT), files=["/etc/again"], daemons=["munge"])

    since = log.read_text().removeprefix(before)
    assert (since.count("Accepted publickey"), since.count("Starting session")) == (1, 3)


def test_a_write_goes_through_a_link_and_replaces_the_file_at_once(lab, bench):
    lab["n1"].run("sh", "-c", "echo old >/etc/target && ln -s target /etc/link")

    with lab["n1"].inside("/etc/target").open() as reader:
        bench.do("n1", Write("/etc/link", TEXT))
        assert reader.read() == "old\n"

    assert lab["n1"].inside("/etc/link").is_symlink() and bench.file("n1", "/etc/target") == TEXT


def test_what_a_login_prints_is_passed_over(lab, bench):
    greeting = lab["n1"].inside("/etc/ssh/sshrc")
    greeting.write_text("printf 'Welcome, and no newline'; echo 'a warning' >&2\n")
    try:
        assert bench.do("n1", Write("/etc/hi", TEXT), files=["/etc/hi"]).files["/etc/hi"] == TEXT
    finally:
        greeting.unlink()


@pytest.mark.parametrize(("user", "why"), [("stranger", "Permission denied"), ("guest", "sudo")])
def test_a_login_that_cannot_become_root_is_refused(lab, bench, user, why):
    seen = bench.visit("n1", Write("/etc/as-guest", TEXT), address=Address(user=user))

    assert isinstance(seen, Unseen) and seen.refused and why in seen.reason
    assert not lab["n1"].inside("/etc/as-guest").exists()


def test_a_login_that_is_not_root_hands_the_script_to_sudo(lab, bench):
    """This sudo only says that it was used."""
    lab["n2"].run("mount", "-t", "tmpfs", "-o", "mode=777", "none", "/usr/local/bin")
    sudo = lab["n2"].inside("/usr/local/bin/sudo")
    sudo.write_text('#!/bin/sh\ntouch "$0$1"; shift; exec "$@"\n')
    sudo.chmod(0o755)
    path, state = "/usr/local/bin/file", FileState("'\"$0", "guest", "4242", 0o600)

    seen = bench.do("n2", Write(path, state), files=[path], address=Address(user="guest"))

    assert seen.files[path] == state and sudo.with_name("sudo-n").exists()


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        ("ssh: connect to host n1 port 22: No route to host", "No route to host"),
        ("root@n1: Permission denied (publickey).", "Permission denied (publickey)."),
        ("Timeout, server n1 not responding.", "Timeout, server not responding."),
        ("Connection closed by 198.18.0.2 port 22", "Connection closed"),
        ("ssh: Could not resolve hostname n1: Unknown", "ssh: Could not resolve hostname: Unknown"),
    ],
)
def test_hosts_with_one_fault_share_one_reason(said, reason):
    assert why_unseen(Result(("ssh",), 255, "", said)).reason == reason
