"""What people type by hand means what the clean file does, or is refused with its cause."""

import random
import subprocess

import pytest

from slurmroll import dialects
from slurmroll.errors import Refused
from slurmroll.revision import Document, Inputs
from slurmroll.site.load import load_site
from slurmroll.slurm import syntax
from slurmroll_apps.cli.target import Target
from tests.dialects import configs
from tests.dialects.configs import CPU, EBS, EXAMPLE, INSTANCE_TYPES, LUSTRE, SETTINGS, SMALL

CLEAN = EXAMPLE.text.replace("ScaledownIdletime: 10", "EnableMemoryBasedScheduling: true")
NETWORK = "Networking:\n        SubnetIds:\n          - subnet-0a1b2c3d4e5f60002"
PIECES = [*" \t\n\r#\"'\\$`;,=é\u2028", " State=DOWN", "$(echo x)", "\ninclude /x", "a", "b", "c"]


def inputs(*replacements):
    text = CLEAN
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new, 1)
    return Inputs(config=Document(name="cluster.yaml", text=text), instance_types=INSTANCE_TYPES)


def files(given):
    return {file.path: file.content for file in dialects.render(given, configs.site()).files}


@pytest.mark.parametrize(
    "replacements",
    [
        [("Scheduling: true", "Scheduling: yes")],
        [("Scheduling: true", "Scheduling: 'True'")],
        [("MaxCount: 8", 'MaxCount: "8"'), ("MaxJobCount: 20000", "MaxJobCount: '20000'")],
        [("MaxCount: 8", "MaxCount: 8.0")],
        [("12:00:00", '"12:00:00"')],
        [
            (NETWORK, "Networking: &n {SubnetIds: [subnet-0a1b2c3d4e5f60002]}"),
            (NETWORK, "Networking: *n"),
        ],
        [("MinCount: 2", "<<: {MinCount: 2, MaxCount: 99}")],
    ],
)
def test_another_spelling_gives_the_same_files_and_is_no_change(replacements):
    clean, typed = inputs(), inputs(*replacements)

    assert files(typed) == files(clean)
    assert dialects.transition(clean, typed, configs.site()).changes == ()


def test_a_time_is_not_read_as_a_number():
    assert " MaxTime=1:00:00\n" in "".join(files(inputs(("12:00:00", "1:00:00"))).values())


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("DRAIN", "drain", "did you mean DRAIN?"),
        ("MinCount: 2", "MaxCount: 2", "'MaxCount' is already set at line"),
        ("MaxCount: 8", "MaxCount: 1,000", "must be a whole number, not '1,000'"),
        ("- MaxJobCount: 20000", "- {MaxJobCount:20000}", "write KEY: VALUE"),
        ("- MaxJobCount: 20000", "- {MaxJobCount=20000}", "write KEY: VALUE"),
        ("- MaxJobCount: 20000", "- MaxJobCount=20000", "must be a mapping"),
    ],
)
def test_a_slip_is_refused_with_its_cause(old, new, cause):
    with pytest.raises(Refused, match=cause):
        files(inputs((old, new)))


def test_the_kind_of_an_fsx_record_is_understood_or_refused():
    def mounts(kind):
        record = {"fsx_fs_id": "fs-0b", "mount_dir": "/lustre", "fsx_mount_name": "a"}
        data = {"fsx": [record | {"fsx_fs_type": kind}]}
        return configs.render(configs.storage(LUSTRE), storage_data=data).mounts

    assert mounts("Lustre") == mounts("LUSTRE") != ()
    with pytest.raises(Refused, match="must be one of LUSTRE"):
        mounts("Luster")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("simulator:", "simulator: has no value"),
        ("services:\n  clustermgtd:", "clustermgtd: has no value"),
        ("timing: {window:100}", "write KEY: VALUE"),
        ("timing: {window_wait: 1:00:00}", "must be a number, not '1:00:00'"),
        ("hooks: {post_update: /bin/a b}", "must be a list"),
        ("cluster: other", "'cluster' is already set at line 1"),
    ],
)
def test_a_slip_in_the_site_file_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "site.yaml").write_text(f"cluster: lab\n{text}\n")

    with pytest.raises(Refused, match=cause):
        load_site(tmp_path / "site.yaml")


def test_null_says_that_there_is_none(tmp_path):
    (tmp_path / "site.yaml").write_text("cluster: lab\nsimulator: null\ntiming:\n")

    assert load_site(tmp_path / "site.yaml").simulator is None


def test_a_quick_command_does_not_choose_between_two_clusters(tmp_path):
    (tmp_path / "site.yaml").write_text("cluster: test\ncluster: production\n")

    with pytest.raises(Refused, match="already set"):
        Target(tmp_path / "site.yaml").named_cluster(None)


def accepted(edit):
    """Seeded texts, each with its revision, of those that are not refused."""
    chance, found = random.Random(0), {}
    for _ in range(100):
        text = "x" + "".join(chance.choices(PIECES, k=chance.randint(1, 3)))
        try:
            found[text] = configs.render(edit(text))
        except Refused as refused:
            assert refused.code in ("bad_setting", "bad_value", "mount_dir")
    assert len(found) > 20
    return found.items()


def test_a_custom_setting_stays_one_value_on_each_kind_of_line():
    def edit(text):
        return {
            f"{SETTINGS}.CustomSlurmSettings": [{"Licenses": text}],
            f"{CPU}.CustomSlurmSettings": {"AllowGroups": text},
            f"{SMALL}.CustomSlurmSettings": {"Reason": text},
        }

    def pairs(revision):
        names = ("include_file_slurm.conf", "cpu_partition.conf")
        texts = (configs.file(revision, name).content for name in names)
        return [syntax._pairs(line) for text in texts for line in configs.lines(text)]

    plain = pairs(configs.render(edit("PLAIN")))
    for text, revision in accepted(edit):
        expected = [[(k, text if v == "PLAIN" else v) for k, v in line] for line in plain]
        assert pairs(revision) == expected


def test_a_directory_and_a_proxy_stay_text_in_cfnconfig():
    def edit(text):
        proxy = {"HeadNode.Networking.Proxy.HttpProxyAddress": text}
        return proxy | configs.storage(EBS | {"MountDir": f"/{text}"})

    show = 'IFS=, read -ra all <<<"$cfn_ebs_shared_dirs"; printf "%s|" "${all[@]}" "$cfn_proxy"'
    for text, revision in accepted(edit):
        script = configs.file(revision, "cfnconfig").content + show
        assert subprocess.check_output(["bash", "-ec", script], text=True) == f"/{text}|{text}|"
