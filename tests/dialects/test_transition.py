import pytest

from slurmroll import dialects
from slurmroll.errors import Refused
from slurmroll.revision import Document, Inputs, Strategy
from tests.dialects.configs import (
    CPU,
    DATABASE,
    EBS,
    EFS,
    EXAMPLE,
    GONE,
    GPU,
    HEAD_NODE_FORM,
    LUSTRE,
    POOL,
    QUEUES,
    SETTINGS,
    SMALL,
    STRATEGY,
    T4,
    change_set,
    config,
    flexible,
    inputs,
    line_of,
    queue,
    site,
    storage,
)

STOP = {STRATEGY: "COMPUTE_FLEET_STOP"}
IMAGE = {f"{GPU}.Image.CustomAmi": "ami-1"}
GROUP = f"{GPU}.Networking.PlacementGroup"
INCLUDE = {
    f"{SETTINGS}.CustomSlurmSettings": GONE,
    f"{SETTINGS}.CustomSlurmSettingsIncludeFile": "s3://b/k",
}
POLICY, CLOUD = "update_policy", "needs_provisioning"
VOLUME = EBS | {"EbsSettings": {"VolumeId": "vol-1"}}


def go(both, edit, **options):
    return dialects.transition(inputs(both), inputs(both, edit), site(), **options)


def codes(transition):
    return [finding.code for finding in transition.findings]


NO_CHANGE = {
    "the same text": ({}, {}),
    "the strategy": ({}, STOP),
    "defaults spelled out": (
        {},
        {
            f"{T4}.MinCount": 0,
            f"{T4}.Efa.Enabled": False,
            "DevSettings.Timeouts.HeadNodeBootstrapTimeout": 1800,
        },
    ),
    "another spelling": (
        {f"{T4}.SpotPrice": 1, f"{T4}.Efa.Enabled": "yes"},
        {f"{T4}.SpotPrice": "1.0", f"{T4}.Efa.Enabled": True},
    ),
    "a volume's defaults": (
        storage(EBS),
        storage(EBS | {"MountDir": "apps", "EbsSettings": {"Size": 40, "Iops": 3000}}),
    ),
    "the region left out": ({}, {"Region": GONE}),
    "a pool's inherited key": (
        {"HeadNode.Ssh.KeyName": "k", "LoginNodes.Pools": [POOL]},
        {"LoginNodes.Pools[login].Ssh.KeyName": "k"},
    ),
}


@pytest.mark.parametrize(("both", "edit"), NO_CHANGE.values(), ids=NO_CHANGE)
def test_the_same_meaning_is_no_change(both, edit):
    transition = go(both, edit)
    assert (transition.changes, transition.findings, transition.baseline_known) == ((), (), True)


@pytest.mark.parametrize("pair", [(HEAD_NODE_FORM, EXAMPLE), (EXAMPLE, HEAD_NODE_FORM)])
def test_a_change_of_form_is_no_change(pair):
    transition = dialects.transition(*(Inputs(config=document) for document in pair), site())
    assert (transition.changes, transition.findings) == ((), ())


def test_two_times_that_yaml_confuses_are_a_change():
    time = f"{CPU}.CustomSlurmSettings.MaxTime"
    assert len(go({time: "1:00:00"}, {time: 3600}).changes) == 1


# Both files, then the new one: the findings with the fleet running, and the queues replaced.
VERDICTS = {
    "shrinking": (STOP, {f"{SMALL}.MaxCount": 3, f"{SMALL}.MinCount": 1}, [], ()),
    "a queue removed": (STOP, {GPU: GONE}, [], ()),
    "a priority": ({}, {f"{SMALL}.DynamicNodePriority": 5}, [], ()),
    "the bootstrap timeout": (
        {},
        {"DevSettings.Timeouts.ComputeNodeBootstrapTimeout": 900},
        [],
        (),
    ),
    "schedulable memory": ({}, {f"{SMALL}.SchedulableMemory": 8000}, [], ("cpu",)),
    "a type added to a list": (flexible("c5.xlarge"), flexible("c5.xlarge", "m5.xlarge"), [], ()),
    "a new queue": ({}, {f"{QUEUES}[a]": queue("a")}, [CLOUD], ()),
    "a first resource with a list": (
        {},
        {f"{CPU}.ComputeResources[b]": {"Name": "b", "Instances": [{"InstanceType": "m5.xlarge"}]}},
        [CLOUD],
        (),
    ),
    "an image": ({}, IMAGE, [CLOUD], ("gpu",)),
    "an image without a strategy": (STOP, IMAGE, [POLICY, CLOUD], ()),
    "a subnet": ({}, {f"{GPU}.Networking.SubnetIds": ["b"]}, [CLOUD], ("gpu",)),
    "a subnet of a list of types": (
        flexible("c5.xlarge"),
        {f"{CPU}.Networking.SubnetIds": ["b"]},
        [],
        ("cpu",),
    ),
    "a placement group": ({}, {f"{GROUP}.Enabled": True}, [CLOUD], ("gpu",)),
    "a security group": ({}, {f"{GPU}.Networking.SecurityGroups": ["sg-1"]}, [CLOUD], ()),
    "the idle time": ({}, {f"{SETTINGS}.ScaledownIdletime": 5}, [POLICY], ()),
    "a profile inside a new section": (
        {},
        {f"{GPU}.Iam.InstanceProfile": "p"},
        [POLICY, CLOUD],
        (),
    ),
    "a timeout inside a new section": (
        {},
        {"DevSettings.Timeouts.HeadNodeBootstrapTimeout": 9},
        [POLICY],
        (),
    ),
    "a health check": ({}, {f"{GPU}.HealthChecks.Gpu.Enabled": True}, ["not_applied"], ()),
    "existing EFS": ({}, storage(EFS), [], ("cpu", "gpu")),
    "existing EFS without a strategy": (STOP, storage(EFS), ["nodes_lack_storage"], ()),
    "Lustre without its data": (STOP, storage(LUSTRE), ["storage_unknown"], ()),
    "a volume": ({}, storage(VOLUME), [], ("cpu", "gpu")),
    "a volume without a strategy": (STOP, storage(VOLUME), [POLICY], ()),
    "storage removed": (storage(EFS), storage(), [], ("cpu", "gpu")),
    "storage removed without a strategy": (
        STOP | storage(EFS),
        storage(),
        ["nodes_keep_storage"],
        (),
    ),
    "storage moved": (storage(EFS), storage(EFS | {"MountDir": "/b"}), [], ("cpu", "gpu")),
    "a volume's speed": (storage(EBS), {"SharedStorage[apps].EbsSettings.Iops": 4000}, [CLOUD], ()),
    "a database": ({}, {f"{SETTINGS}.Database": DATABASE}, [POLICY], ()),
    "an external slurmdbd": ({}, {f"{SETTINGS}.ExternalSlurmdbd.Host": "h"}, [], ()),
    "a munge key": ({}, {f"{SETTINGS}.MungeKeySecretArn": "arn"}, [POLICY], ()),
    "a scaling strategy before 3.8": (
        {},
        {"Scheduling.ScalingStrategy": "best-effort"},
        ["not_applied"],
        (),
    ),
    "a settings file set": ({}, INCLUDE, [], ()),
    "a settings file dropped": (
        INCLUDE,
        {f"{SETTINGS}.CustomSlurmSettingsIncludeFile": GONE},
        [],
        (),
    ),
}


@pytest.mark.parametrize(("both", "edit", "expected", "replaced"), VERDICTS.values(), ids=VERDICTS)
def test_a_change_gets_its_verdict(both, edit, expected, replaced):
    transition = go(both, edit)
    assert transition.changes
    assert (codes(transition), transition.replaced_partitions) == (expected, replaced)
    assert codes(go(both, edit, provisioned=True)) == [code for code in expected if code != CLOUD]


def test_a_refusal_points_at_the_line_and_says_what_would_allow_it():
    [finding] = go(STOP, IMAGE, provisioned=True).findings
    assert line_of(config(STOP, IMAGE), finding) == "CustomAmi: ami-1"
    assert finding.path == f"{GPU}.Image.CustomAmi"
    assert "set QueueUpdateStrategy to DRAIN or TERMINATE" in finding.message


def test_a_stopped_fleet_or_a_requested_strategy_allows_more():
    assert go(STOP, IMAGE, provisioned=True, fleet_running=False).findings == ()
    forced = go(STOP, IMAGE, provisioned=True, strategy=Strategy.TERMINATE)
    assert (forced.findings, forced.strategy, forced.replaced_partitions) == (
        (),
        "TERMINATE",
        ("gpu",),
    )


def test_storage_data_lets_lustre_be_added():
    data = {"fsx": [{"fsx_fs_id": "fs-0b", "mount_dir": "/lustre", "fsx_mount_name": "m"}]}
    transition = dialects.transition(inputs(), inputs(storage(LUSTRE), storage_data=data), site())
    assert (transition.changes, transition.findings) == (("SharedStorage[scratch] is added",), ())


def test_reordering_queues_tells_of_the_new_default():
    [change] = go({QUEUES: [queue("a"), queue("b")]}, {QUEUES: [queue("b"), queue("a")]}).changes
    assert "from 'a' to 'b'" in change


def test_without_an_old_file_or_a_change_set_nothing_is_known():
    transition = dialects.transition(None, inputs(INCLUDE), site())
    assert (transition.baseline_known, transition.changes, transition.findings) == (False, (), ())


@pytest.mark.parametrize(
    ("text", "known"),
    [("a: [", False), (config({"Novelty": 1, f"{SMALL}.CustomSlurmSettings": {}}).text, True)],
)
def test_a_faulty_old_file_warns_and_refuses_nothing(text, known):
    transition = dialects.transition(
        Inputs(config=Document(name="old", text=text)), inputs(), site()
    )
    assert [(item.level, item.file) for item in transition.findings] == [("warning", "old")]
    assert (transition.baseline_known, transition.changes) == (known, ())


IMAGE_ENTRY = (f"{GPU}.Image", "-", {"CustomAmi": "ami-1"}, "QUEUE_UPDATE_STRATEGY")
READY_MADE = {
    "an image": (IMAGE_ENTRY, [CLOUD], ("gpu",)),
    "a resize as older releases label it": (
        (f"{SMALL}.MinCount", 1, 2, "COMPUTE_FLEET_STOP"),
        [],
        (),
    ),
    "a lax label": ((f"{SMALL}.InstanceType", "a", "c5.xlarge", "SUPPORTED"), [POLICY, CLOUD], ()),
    "a harmless section": (
        ("DevSettings", "-", {"Timeouts": {"ComputeNodeBootstrapTimeout": 9}}, "SUPPORTED"),
        [],
        (),
    ),
    "a section that hides a member": (
        (f"{GPU}.Iam", "-", {"InstanceProfile": "p"}, "SUPPORTED"),
        [POLICY, CLOUD],
        (),
    ),
    "a managed group removed": (
        (GROUP, {"Enabled": True}, "-", "MANAGED_PLACEMENT_GROUP"),
        [POLICY, CLOUD],
        ("gpu",),
    ),
}


@pytest.mark.parametrize(("entry", "expected", "replaced"), READY_MADE.values(), ids=READY_MADE)
def test_a_change_set_stands_in_for_the_old_file(entry, expected, replaced):
    transition = dialects.transition(None, inputs(IMAGE), site(), change_set=change_set(entry))
    assert transition.baseline_known
    assert (codes(transition), transition.replaced_partitions) == (expected, replaced)


def test_a_change_set_neither_hides_nor_repeats_a_difference():
    plain = go({}, IMAGE)
    assert go({}, IMAGE, change_set=change_set()) == plain
    assert go({}, IMAGE, change_set=change_set(IMAGE_ENTRY)) == plain


def test_a_change_set_that_was_already_applied_replaces_no_node():
    again = go(IMAGE, {}, change_set=change_set(IMAGE_ENTRY))
    assert (again.changes, again.replaced_partitions, again.cloud_resources) == ((), (), ())
    assert [(item.level, item.code) for item in again.findings] == [("info", "stale_change_set")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[]", "must be a mapping"),
        ("{}", "changeSet: is required"),
        (change_set(("Region", 1, 2, "SUPORTED")).text, "did you mean SUPPORTED"),
        (change_set(("queues.cpu", 1, 2, "SUPPORTED")).text, "path of a parameter"),
    ],
)
def test_a_bad_change_set_is_refused_with_the_cause(text, cause):
    with pytest.raises(Refused, match=cause):
        go({}, {}, change_set=Document(name="change-set.json", text=text))


def test_cloud_resources_are_named_whether_provisioned_or_not():
    named = go({}, IMAGE).cloud_resources
    assert named == go({}, IMAGE, provisioned=True).cloud_resources
    change = f"{GPU}.Image.CustomAmi changes from nothing to ami-1"
    assert named == (f"{change}: a new version of the launch template",)
    assert go({}, storage(EFS) | {f"{SMALL}.MaxCount": 9}).cloud_resources == ()


def test_a_removed_queue_is_a_cloud_change_that_needs_no_provisioning():
    transition = go({}, {GPU: GONE})
    assert transition.findings == ()
    assert transition.cloud_resources == (
        f"{GPU} is removed: a launch template that is no longer used",
    )


@pytest.mark.parametrize("provisioned", [False, True])
def test_storage_that_does_not_exist_yet_is_refused_by_name(provisioned):
    transition = go({}, storage(EBS), provisioned=provisioned)
    [finding] = transition.findings
    assert (finding.level, finding.code, finding.path) == ("error", CLOUD, "SharedStorage[apps]")
    assert "must be created first" in finding.message
    assert transition.cloud_resources == ("SharedStorage[apps] is added: new storage",)


def with_volume(volume_id):
    return inputs(
        storage(EBS), storage_data={"ebs": [{"volume_id": volume_id, "mount_dir": "apps"}]}
    )


def test_removing_the_clusters_own_storage_deletes_nothing():
    transition = dialects.transition(with_volume("vol-1"), inputs(), site())
    assert [(item.level, item.code) for item in transition.findings] == [("info", "storage_kept")]
    assert (transition.cloud_resources, transition.replaced_partitions) == ((), ("cpu", "gpu"))


def test_removing_storage_of_unknown_address_says_that_it_stays_mounted():
    assert codes(go(storage(LUSTRE), storage())) == ["not_applied"]


def test_another_source_in_the_storage_data_is_a_storage_change():
    transition = dialects.transition(with_volume("vol-1"), with_volume("vol-2"), site())
    assert transition.changes == ("SharedStorage[apps].Source changes from vol-1 to vol-2",)
    assert transition.replaced_partitions == ("cpu", "gpu")
    learned = dialects.transition(inputs(storage(EBS)), with_volume("vol-1"), site())
    assert (learned.changes, learned.replaced_partitions) == ((), ())


def test_accounting_and_the_munge_key_change_on_a_stopped_fleet():
    edit = {f"{SETTINGS}.Database": DATABASE, f"{SETTINGS}.MungeKeySecretArn": "arn"}
    transition = go({}, edit, fleet_running=False)
    assert (len(transition.changes), transition.findings, transition.cloud_resources) == (2, (), ())


def test_a_queue_added_with_storage_has_no_nodes_to_replace():
    transition = go({}, storage(EFS) | {f"{QUEUES}[a]": queue("a")}, provisioned=True)
    assert (transition.findings, transition.replaced_partitions) == ((), ("cpu", "gpu"))


@pytest.mark.parametrize("edit", [{f"{GPU}.Networking.SubnetIds": ["b"]}, {f"{GROUP}.Name": "g"}])
def test_a_new_subnet_or_placement_group_replaces_the_queues_nodes(edit):
    assert go({}, edit, provisioned=True).replaced_partitions == ("gpu",)


def test_a_launch_setting_outside_any_queue_waits_for_a_stopped_fleet():
    transition = go({}, {"DevSettings.EfaInterfaceType": "efa-only"}, provisioned=True)
    assert (codes(transition), transition.replaced_partitions) == ([POLICY], ())
