import os
import random
from base64 import b64encode

import pytest

from slurmroll import dialects
from slurmroll.configs import open_config, read_files
from slurmroll.documents import MAX_BYTES
from slurmroll.documents.directory import MAX_FILES
from slurmroll.errors import Refused
from slurmroll.revision import Address, Directory, Reach
from slurmroll.sealing.opening import Secrets
from slurmroll_apps.cli.views.listings import history_lines
from tests.dialects.directories import (
    ETC,
    SLURM_CONF,
    SLURMDBD_CONF,
    etc,
    git,
    inputs,
    opened,
    rendered,
    site,
    write,
)
from tests.engine import plain


def errors(folder):
    findings = dialects.validate(inputs(folder), site())
    return [(f.code, f.file.removeprefix(f"{folder}/"), f.line) for f in findings]


def refusal(folder):
    with pytest.raises(Refused) as refused:
        rendered(folder)
    return refused.value


def test_every_file_is_kept_byte_for_byte(tmp_path):
    files = {
        "slurm.conf": SLURM_CONF.replace("\n", "\r\n").encode()
        + b"# caf\xe9\nJobCompPass=\xe9t\xe9",
        "slurmdbd.conf": f"{SLURMDBD_CONF}#StoragePass = 'an old one' \n".encode(),
        "prolog.d/10-check.sh": "#!/bin/sh\nTOKEN=$(cat x) echo ✓ {secret:abcd}\n".encode(),
        "spank.so": random.Random(1).randbytes(5000),
        "jwt_hs256.key": random.Random(2).randbytes(32),
        "empty.conf": b"",
    }
    write(tmp_path, files).joinpath("prolog.d/10-check.sh").chmod(0o775)

    made = opened(rendered(tmp_path))

    on_disk = {path: file.content.encode(errors="surrogateescape") for path, file in made.items()}
    assert on_disk == {f"{ETC}/{name}": data for name, data in files.items()}
    assert made[f"{ETC}/prolog.d/10-check.sh"].mode == 0o755
    assert all(file.verbatim and not file.enforced for file in made.values())


def test_the_hosts_are_read_as_slurm_reads_them(tmp_path):
    conf = """\
        clustername = Lab   # the name
        SLURMCTLDHOST="head(192.0.2.1)"
        SlurmctldHost=spare
        SlurmdSpoolDir=/var/spool/%n
        include nodes/%c.conf
        Include /etc/slurm/partitions.conf
    """
    nodes = """\
        NodeName=DEFAULT CPUs=2 \\
            State=CLOUD
        NodeName=burst[1-9]
        nodename=default State=UNKNOWN
        NodeName=n[1-2] NodeHostname=box[7-8] Feature=fast
        NodeName=v[1-2] NodeHostname=big Port=[7001-7002]
        NodeName=later State=FUTURE
        NodeSet=quick Feature=fast
    """
    partitions = "PartitionName=DEFAULT MaxTime=60\nPartitionName=p Nodes=quick,v[1-2]\n"
    write(tmp_path, {"slurm.conf": conf, "nodes/lab.conf": nodes, "partitions.conf": partitions})

    revision = rendered(tmp_path)

    assert revision.findings == ()
    assert revision.hosts.controllers == ("head", "spare")
    assert revision.hosts.compute == "n[1-2],v[1-2]"
    addresses = {"head": "192.0.2.1", "n1": "box7", "n2": "box8", "v1": "big", "v2": "big"}
    assert revision.hosts.addresses == {name: Address(host=a) for name, a in addresses.items()}
    assert {file.read_by for file in revision.files} == {("slurmctld", "slurmd")}
    assert [(daemon.name, daemon.host) for daemon in revision.daemons] == [
        ("munge", "head,n[1-2],spare,v[1-2]"),
        ("slurmctld", "head,spare"),
        ("slurmd", "n[1-2],v[1-2]"),
    ]


@pytest.mark.parametrize(
    ("named", "storage_host", "host"),
    [
        ("localhost", "localhost", "head"),
        ("head.example.org", "head", "head"),
        ("localhost", "acct", "acct"),
        ("acct", "elsewhere", "acct"),
    ],
)
def test_slurmdbd_conf_goes_to_its_host_alone_and_is_private(tmp_path, named, storage_host, host):
    files = {
        "slurm.conf": f"{SLURM_CONF}AccountingStorageHost={storage_host}\n",
        "slurmdbd.conf": f"DbdHost={named}\nSlurmUser=slurm\nInclude login.conf\n",
        "login.conf": "StorageUser=slurm\n",
    }
    made = opened(rendered(write(tmp_path, files)))

    for file in (made[f"{ETC}/slurmdbd.conf"], made[f"{ETC}/login.conf"]):
        assert (file.host, file.reach, file.read_by) == (host, Reach.LISTED, ("slurmdbd",))
        assert (file.owner, file.mode) == ("slurm", 0o600)


def test_no_node_gets_a_signing_key_or_a_stray_copy_of_the_password(tmp_path):
    made = opened(rendered(etc(tmp_path, {"jwt.key": "k" * 32, "dbd.old": SLURMDBD_CONF})))

    for name in ("jwt.key", "dbd.old"):
        file = made[f"{ETC}/{name}"]
        assert (file.host, file.reach, file.mode) == ("head", Reach.LISTED, 0o600)


def test_a_munge_key_in_the_directory_is_the_clusters_key_and_no_file(tmp_path):
    key = random.Random(3).randbytes(128)

    revision = Secrets(None).revision(rendered(etc(tmp_path, {"munge.key": key}), "shared"))

    assert revision.munge_key.secret == b64encode(key).decode()
    assert [file.path for file in revision.files] == [f"{ETC}/slurm.conf"]


def test_without_a_key_only_ssh_distribution_copies_the_head_nodes(tmp_path):
    assert rendered(etc(tmp_path), "shared").munge_key is None
    assert rendered(tmp_path, "ssh").munge_key.secret is None


def test_a_checkout_gives_its_commit_and_leaves_out_what_git_ignores(tmp_path):
    folder = etc(tmp_path / "etc", {"notes.txt": "", "gone.conf": "", "slurm.conf~": ""})
    write(folder, {"pcluster/.slurm_plugin/clustermgtd_heartbeat": ""})
    write(tmp_path, {".gitignore": "*.txt\n", "README": ""})
    git(tmp_path, "init", "-q")
    assert open_config(folder).commit is None
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-qm", "first")
    commit = git(tmp_path, "rev-parse", "HEAD")
    write(tmp_path, {"README": "a change elsewhere"})
    assert rendered(folder).commit == commit

    (folder / "gone.conf").unlink()
    write(folder, {"new.conf": ""})

    assert set(open_config(folder).files) == {"slurm.conf", "new.conf"}
    assert rendered(folder).commit == f"{commit}-dirty"


def test_a_link_is_followed_inside_the_checkout_and_no_further(tmp_path):
    folder = etc(write(tmp_path / "repo", {"common/gres.conf": "AutoDetect=off\n"}) / "etc")
    (folder / "gres.conf").symlink_to("../common/gres.conf")
    assert refusal(folder).code == "outside_link"
    git(folder.parent, "init", "-q")
    assert open_config(folder).files["gres.conf"] == "AutoDetect=off\n"

    (folder / "private").symlink_to(write(tmp_path, {"private": "x"}) / "private")

    assert refusal(folder).code == "outside_link"


@pytest.mark.parametrize(
    ("make", "code"),
    [
        (lambda path: path.symlink_to("nowhere"), "unreadable"),
        (lambda path: path.symlink_to("."), "outside_link"),
        (os.mkfifo, "unreadable"),
        (lambda path: (path.touch(), os.truncate(path, 100 * MAX_BYTES)), "too_large"),
        (lambda path: write(path, dict.fromkeys(map(str, range(MAX_FILES)), "")), "too_large"),
        (lambda path: write(path, {"a\nb": ""}), "bad_name"),
        (lambda path: write(path.parent, {"munge.key": "short"}), "bad_munge_key"),
    ],
)
def test_what_cannot_be_carried_is_refused(tmp_path, make, code):
    make(etc(tmp_path) / "odd")

    assert refusal(tmp_path).code == code


@pytest.mark.parametrize("name", ["../passwd", "/etc/passwd", "a/../../b", "", "slurm.conf/x"])
def test_a_name_in_a_request_cannot_lead_out_of_the_directory(name):
    sent = dialects.inputs_from(Directory(files={"slurm.conf": SLURM_CONF, name: ""}))

    assert [finding.code for finding in dialects.validate(sent, site())] == ["bad_name"]


def test_every_fault_is_reported_at_once_with_its_line(tmp_path):
    files = {
        "slurm.conf": f"{SLURM_CONF}oops\nInclude none.conf\nNodeName=n2\n",
        "gres.conf": "\ufeffAutoDetect=off\nName gpu\n",
        "epilog.sh": "#!/bin/sh\r\ntrue\r\n",
    }

    assert errors(write(tmp_path, files)) == [
        ("unreadable", "epilog.sh", 1),
        ("unreadable", "gres.conf", 1),
        ("slurm_syntax", "gres.conf", 2),
        ("slurm_syntax", "slurm.conf", 6),
        ("include_missing", "slurm.conf", 7),
        ("duplicate_name", "slurm.conf", 8),
    ]


@pytest.mark.parametrize(
    ("conf", "words"),
    [
        (f"{SLURM_CONF}PartitionName=p Nodes=n[4-6]\n", "names n[5-6]"),
        (f"{SLURM_CONF}NodeName=x NodeAddr=-oProxyCommand\n", "is not a host's name"),
        (f"{SLURM_CONF}NodeName=x[1-3] NodeAddr=a,b\n", "2 hosts for 3 nodes"),
        (f"{SLURM_CONF}Include slurm.conf\nInclude slurm.conf\n", "includes itself"),
        ("ClusterName=lab\n", "SlurmctldHost is required"),
        (SLURM_CONF.encode("utf-16"), "save it as plain UTF-8"),
    ],
)
def test_a_bad_slurm_conf_is_refused_with_the_cause(tmp_path, conf, words):
    assert words in refusal(write(tmp_path, {"slurm.conf": conf})).message


def test_the_site_must_name_a_distribution_that_the_files_support(tmp_path):
    sent = inputs(etc(tmp_path))

    assert [f.code for f in dialects.validate(sent, site(None))] == ["no_distribution"]
    assert [f.code for f in dialects.validate(sent, site("configless"))] == ["not_configless"]
    assert dialects.validate(sent) == []


def test_an_include_that_only_the_head_node_has_names_hosts_and_stays_unmanaged(tmp_path):
    conf = f"Include /opt/nodes.conf\n{SLURM_CONF}PartitionName=far Nodes=far1\n"
    sent = inputs(write(tmp_path, {"slurm.conf": conf}))
    on_disk = {"/opt/nodes.conf": "JobCompPass=correct-horse\nNodeName=far1\n"}
    assert [(f.level, f.code) for f in dialects.validate(sent)] == [("warning", "outside_include")]

    resolved = dialects.resolve(sent, site(), None, on_disk.get)

    revision = dialects.render(resolved, site())
    assert revision.hosts.compute == "far1,n[1-4]"
    assert len(revision.files) == 1
    assert "correct-horse" not in resolved.model_dump_json()


def test_changes_are_told_in_slurms_terms_and_without_secrets(tmp_path):
    old = inputs(etc(tmp_path, {"slurm.conf": f"{SLURM_CONF}JobCompPass=first\n", "a.sh": ""}))
    (tmp_path / "a.sh").unlink()
    conf = SLURM_CONF.replace("n[1-4] CPUs=2", "n[2-6] cpus=4") + "JobCompPass=second\nKillWait=9\n"
    new = inputs(write(tmp_path, {"slurm.conf": conf}))

    assert dialects.transition(old, new, site()).changes == (
        "JobCompPass: ******** -> ********",
        "KillWait: (not set) -> 9",
        "NodeName=n1: defined -> (not set)",
        "NodeName=n[2-4] cpus: 2 -> 4",
        "NodeName=n[5-6]: (not set) -> defined",
        "PartitionName=batch Nodes: n[1-4] -> n[2-6]",
        f"{ETC}/a.sh: present -> (not set)",
    )


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"gres.conf": "# GPUs\rName=gpu\r"}, "ends in CR alone"),
        ({"slurmdbd.conf": ""}, "is empty"),
    ],
)
def test_a_file_that_was_saved_badly_is_refused_with_the_cause(tmp_path, files, words):
    [finding] = dialects.validate(inputs(etc(tmp_path, files)), site())

    assert words in finding.message


def test_a_controller_that_moves_between_machines_is_known_by_the_first(tmp_path):
    conf = SLURM_CONF.replace("SlurmctldHost=head", "SlurmctldHost=head,spare(floating)")

    hosts = rendered(write(tmp_path, {"slurm.conf": conf})).hosts

    assert (hosts.controllers, hosts.addresses["head"].host) == (("head",), "floating")


def test_changes_to_other_files_and_lines_are_told_by_the_line(tmp_path):
    def version(n):
        conf = f"{SLURM_CONF}KillWait={n}\nDownNodes=n{n}\n"
        files = {"slurm.conf": conf, "cgroup.conf": f"ConstrainCores=yes\nMaxRAMPercent={n}\n"}
        return inputs(write(tmp_path, files | {"slurmdbd.conf": f"StoragePass=word{n}\n"}))

    assert dialects.transition(version(1), version(2), site()).changes == (
        "KillWait: 1 -> 2",
        "/etc/slurm/cgroup.conf: MaxRAMPercent=1 -> MaxRAMPercent=2",
        "/etc/slurm/slurm.conf: DownNodes=n1 -> DownNodes=n2",
        "/etc/slurm/slurmdbd.conf: StoragePass=******** -> StoragePass=********",
    )


def test_an_include_by_the_clusters_name_shows_where_the_directory_belongs(tmp_path):
    files = {"slurm.conf": f"{SLURM_CONF}Include /opt/etc/%c.conf\n", "lab.conf": "KillWait=9\n"}

    assert str(dialects.offline_site(inputs(write(tmp_path, files))).slurm.etc_dir) == "/opt/etc"


def test_users_cannot_read_the_profiling_databases_password(tmp_path):
    made = opened(rendered(etc(tmp_path, {"acct_gather.conf": "ProfileInfluxDBPass=word\n"})))

    file = made[f"{ETC}/acct_gather.conf"]
    assert (file.owner, file.mode, file.host) == ("slurm", 0o600, "head,n[1-4]")


def test_a_folder_above_the_directory_is_told_apart_from_an_inventory(tmp_path):
    with pytest.raises(Refused, match=r"etc/slurm\.conf.*at the top"):
        read_files({"config": write(tmp_path, {"etc/slurm.conf": SLURM_CONF})})


def test_history_shows_a_checkouts_commit(tmp_path, redis_url):
    engine = plain.PlainEngine(tmp_path, redis_url, plain.etc())
    folder = write(tmp_path / "checkout", plain.etc(KillWait=9))
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "first")

    engine.finish(engine.client.submit(folder, cluster="lab"))

    entries = [entry.model_dump(mode="json") for entry in engine.client.history("lab")]
    shown = [line.text.strip() for line in history_lines(entries, 1)]
    assert f"git commit: {git(folder, 'rev-parse', 'HEAD')}" in shown


def test_an_absolute_include_in_an_included_file_tells_where_the_directory_belongs(tmp_path):
    files = {
        "slurm.conf": f"{SLURM_CONF}include queues.conf\n",
        "queues.conf": "include /opt/slurm/etc/more/q.conf\n",
        "more/q.conf": "NodeName=far1\n",
    }

    assert not dialects.validate(inputs(write(tmp_path, files)))
