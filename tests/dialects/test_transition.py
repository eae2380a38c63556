import json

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
    NEW_LUSTRE,
    POOL,
    QUEUES,
    SETTINGS,
    SMALL,
    STRATEGY,
    T4,
    config,
    flexible,
    inputs,
    line_of,
    queue,
    site,
)

STOP = {STRATEGY: "COMPUTE_FLEET_STOP"}
IMAGE = {f"{GPU}.Image.CustomAmi": "ami-1"}
GROUP = f"{GPU}.Networking.PlacementGroup"
INCLUDE = {
    f"{SETTINGS}.CustomSlurmSettings": GONE,
    f"{SETTINGS}.CustomSlurmSettingsIncludeFile": "s3://b/k",
}
POLICY, CLOUD, UNSUPPORTED = "update_policy", "needs_provisioning", "unsupported_change"


def storage(*items):
    return {"SharedStorage": list(items)}


def go(both, edit, **options):
    return dialects.transition(inputs(both), inputs(both, edit), site(), **options)


def codes(transition):
    return [finding.code for finding in transition.findings]


def change_set(*entries):
    keys = ("parameter", "currentValue", "requestedValue", "updatePolicy")
    text = json.dumps({"changeSet": [dict(zip(keys, entry, strict=True)) for entry in entries]})
    return Document(name="change-set.json", text=text)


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
    "existing EFS and a queue": (
        {},
        storage(EFS) | {f"{QUEUES}[a]": queue("a")},
        [CLOUD],
        ("cpu", "gpu"),
    ),
    "existing EFS without a strategy": (STOP, storage(EFS), ["nodes_lack_storage"], ()),
    "Lustre without its data": (STOP, storage(LUSTRE), [UNSUPPORTED], ()),
    "a new file system": (STOP, storage(NEW_LUSTRE), [UNSUPPORTED], ()),
    "a volume": (STOP, storage(EBS), [UNSUPPORTED], ()),
    "storage removed": (storage(EFS), storage(), [UNSUPPORTED], ()),
    "storage moved": (storage(EFS), storage(EFS | {"MountDir": "/b"}), [UNSUPPORTED], ()),
    "a database": ({}, {f"{SETTINGS}.Database": DATABASE}, [UNSUPPORTED], ()),
    "an external slurmdbd": ({}, {f"{SETTINGS}.ExternalSlurmdbd.Host": "h"}, [UNSUPPORTED], ()),
    "a munge key": ({}, {f"{SETTINGS}.MungeKeySecretArn": "arn"}, [UNSUPPORTED], ()),
    "a settings file set": ({}, INCLUDE, [UNSUPPORTED], ()),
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
    assert (transition.baseline_known, transition.changes) == (False, ())
    assert [(item.level, item.code) for item in transition.findings] == [("warning", "not_applied")]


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
    assert go(IMAGE, {}, change_set=change_set(IMAGE_ENTRY)).replaced_partitions == ("gpu",)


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


def test_adoption_takes_what_the_head_node_has():
    files = {
        "/opt/parallelcluster/shared/cluster-config.yaml": "a",
        "/etc/parallelcluster/shared_storages_data.yaml": "b",
    }
    adopted = dialects.adopt(site(), files.get)
    assert (adopted.config.text, adopted.instance_types, adopted.storage_data.text) == (
        "a",
        None,
        "b",
    )
    assert dialects.adopt(site(), {}.get) is None
