import random
import subprocess
import sys

import pytest
import yaml

from slurmroll import dialects
from slurmroll.errors import Refused
from slurmroll.revision import Document, Inputs
from tests.dialects.configs import (
    CPU,
    DATABASE,
    EBS,
    EFS,
    EXAMPLE,
    GONE,
    GPU,
    HEAD_NODE_FORM,
    INSTANCE_TYPES,
    LUSTRE,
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
    render,
    site,
    storage,
)

CUSTOM = f"{SETTINGS}.CustomSlurmSettings"
EXTERNAL = {f"{SETTINGS}.ExternalSlurmdbd": {"Host": "dbd"}}
MUNGE = {f"{SETTINGS}.MungeKeySecretArn": "arn:key"}
WITH_DATABASE = {f"{SETTINGS}.Database": DATABASE}
BY_MEMORY = {f"{SETTINGS}.EnableMemoryBasedScheduling": True}


def efs(**settings):
    return storage(EFS | {"EfsSettings": settings})


def uri(text):
    return {f"{SETTINGS}.Database": DATABASE | {"Uri": text}}


def found(edit, **facts):
    return [f"{item.level} {item.code}" for item in dialects.validate(inputs(edit), site(**facts))]


ACCEPTED = {
    "the example": {},
    "numbers and booleans in quotes": {f"{SMALL}.MaxCount": "9 ", f"{SMALL}.Efa.Enabled": "yes"},
    "accounting keys without a database": {CUSTOM: [{"JobAcctGatherType": "jobacct_gather/linux"}]},
    "times of a partition of one's own": {CUSTOM: [{"PartitionName": "p", "SuspendTime": 60}]},
    "Feature, as the node line spells it": {f"{SMALL}.CustomSlurmSettings": {"Feature": "a"}},
    "a default moved to the second queue": {
        f"{CPU}.CustomSlurmSettings": {"Default": "NO"},
        f"{GPU}.CustomSlurmSettings": {"Default": "YES"},
    },
    "several subnets with Instances": flexible("c5.xlarge")
    | {f"{CPU}.Networking.SubnetIds": ["a", "b"]},
    "directories that share a prefix": storage(EFS, EBS | {"MountDir": "data2"}),
    "a reservation in place of a type": {
        f"{SMALL}.InstanceType": GONE,
        f"{SMALL}.CapacityReservationTarget.CapacityReservationId": "cr-1",
    },
}
ERRORS = {
    "missing section": ({"HeadNode": GONE}, "missing_key"),
    "no subnets": ({f"{CPU}.Networking.SubnetIds": []}, "missing_key"),
    "no compute resources": ({f"{CPU}.ComputeResources": GONE}, "missing_key"),
    "another scheduler": ({"Scheduling.Scheduler": "awsbatch"}, "bad_value"),
    "no nodes": ({f"{SMALL}.MaxCount": 0}, "bad_value"),
    "a mapping for the cluster's settings": ({CUSTOM: {"MaxJobCount": 1}}, "bad_value"),
    "a list as a Slurm value": (
        {f"{CPU}.CustomSlurmSettings": {"AllowGroups": ["a"]}},
        "bad_value",
    ),
    "denied in the cluster, in any case": ({CUSTOM: [{"suspendTIME": 1}]}, "denied_setting"),
    "denied behind a second key": (
        {CUSTOM: [{"MaxJobCount": 1, "Prolog": "/x"}]},
        "denied_setting",
    ),
    "denied behind a node": ({CUSTOM: [{"NodeName": "n", "Prolog": "/x"}]}, "denied_setting"),
    "denied with a database": (
        WITH_DATABASE | {CUSTOM: [{"JobAcctGatherType": "x"}]},
        "denied_setting",
    ),
    "denied in a queue": (
        {f"{CPU}.CustomSlurmSettings": {"OverSubscribe": "NO"}},
        "denied_setting",
    ),
    "denied in a resource": ({f"{SMALL}.CustomSlurmSettings": {"CPUs": 1}}, "denied_setting"),
    "an include": ({CUSTOM: [{"Include": "/tmp/x"}]}, "bad_setting"),
    "a key that holds a setting": ({CUSTOM: [{"Prolog=/x #": "1"}]}, "bad_setting"),
    "a value with a second line": ({CUSTOM: [{"MaxJobCount": "1\nProlog=/x"}]}, "bad_setting"),
    "a value with a second pair": (
        {f"{CPU}.CustomSlurmSettings": {"MaxTime": "1 State=DOWN"}},
        "bad_setting",
    ),
    "a value that opens a quote": ({CUSTOM: [{"MailProg": '"a'}]}, "bad_setting"),
    "two definitions in one item": (
        {CUSTOM: [{"NodeName": "n", "PartitionName": "p"}]},
        "bad_setting",
    ),
    "one key in two cases": (
        {f"{CPU}.CustomSlurmSettings": {"MaxTime": 1, "maxtime": 2}},
        "duplicate_key",
    ),
    "a static name": ({CUSTOM: [{"nodename": "a-st-b"}]}, "reserved_node_name"),
    "a dynamic name": ({CUSTOM: [{"CPUs": 1, "NodeName": "a-dy-b"}]}, "reserved_node_name"),
    "settings and a file": ({f"{CUSTOM}IncludeFile": "s3://b/k"}, "two_sources"),
    "a file over http": ({CUSTOM: GONE, f"{CUSTOM}IncludeFile": "http://h/k"}, "bad_value"),
    "an underscore in a name": ({f"{CPU}.Name": "a_b"}, "bad_name"),
    "a path as a name": ({f"{CPU}.Name": "../x"}, "bad_name"),
    "a long name": ({f"{SMALL}.Name": "a" * 26}, "bad_name"),
    "the name default": ({f"{CPU}.Name": "default"}, "bad_name"),
    "a repeated queue": ({f"{CPU}.Name": "gpu"}, "duplicate_name"),
    "a repeated type": (flexible("c5.xlarge", "c5.xlarge"), "duplicate_name"),
    "colliding node names": (
        {QUEUES: [queue("a", "b-dy-c"), queue("a-dy-b", "c")]},
        "duplicate_name",
    ),
    "more static nodes than nodes": ({f"{SMALL}.MinCount": 9}, "node_count"),
    "a range too long for Slurm": ({f"{SMALL}.MaxCount": 70_000}, "node_count"),
    "an elastic capacity block": ({f"{CPU}.CapacityType": "CAPACITY_BLOCK"}, "node_count"),
    "a spot strategy on demand": (
        {f"{CPU}.AllocationStrategy": "capacity-optimized"},
        "allocation_strategy",
    ),
    "several subnets with one type": ({f"{CPU}.Networking.SubnetIds": ["a", "b"]}, "subnets"),
    "no type": ({f"{SMALL}.InstanceType": GONE}, "instance_type"),
    "both kinds of type": (
        {f"{SMALL}.Instances": [{"InstanceType": "c5.xlarge"}]},
        "instance_type",
    ),
    "a type without a record": ({f"{SMALL}.InstanceType": "c9.xlarge"}, "unknown_instance_type"),
    "a type that holds a setting": ({f"{SMALL}.InstanceType": "c5 State=DOWN"}, "bad_value"),
    "types of two sizes": (flexible("c5.xlarge", "c5.2xlarge"), "unequal_instances"),
    "more memory than there is": ({f"{SMALL}.SchedulableMemory": 8193}, "schedulable_memory"),
    "a URI with a scheme": (uri("mysql://db:3306"), "database_uri"),
    "a URI that is a path": (uri("/db"), "database_uri"),
    "a URI with a bad port": (uri("db:70000"), "database_uri"),
    "a user name of two lines": (
        {f"{SETTINGS}.Database": DATABASE | {"UserName": "a\nb=c"}},
        "bad_value",
    ),
    "a reserved directory": (storage(EFS | {"MountDir": "opt/slurm"}), "mount_dir"),
    "a directory that climbs": (storage(EFS | {"MountDir": "/a/../etc"}), "mount_dir"),
    "a directory of two lines": (storage(EFS | {"MountDir": "/a\nb"}), "mount_dir"),
    "a directory used twice": (storage(EFS, EBS | {"MountDir": "data"}), "mount_dir"),
    "a directory in another": (storage(EFS, EBS | {"MountDir": "/data/a"}), "mount_dir"),
    "a storage name with a space": (storage(EFS | {"Name": "a b"}), "bad_name"),
    "settings of another type": (
        storage(EBS | {"EfsSettings": {"Encrypted": True}}),
        "storage_settings",
    ),
    "IAM without encryption": (efs(IamAuthorization=True), "storage_settings"),
    "an access point of no file system": (
        efs(AccessPointId="fsap-1", EncryptionInTransit=True),
        "storage_settings",
    ),
    "an id that holds a mount option": (efs(FileSystemId="fs-1,suid"), "bad_value"),
    "six volumes": (
        storage(*(EBS | {"Name": f"v{n}", "MountDir": f"/v{n}"} for n in range(6))),
        "too_many",
    ),
}
OTHERS = {
    "a key without a value": ({f"{SMALL}.SpotPrice": None}, ["warning no_value"]),
    "static nodes used last": ({f"{SMALL}.StaticNodePriority": 1000}, ["warning node_priority"]),
    "a URI without a port": (uri("db"), ["info database_uri"]),
    "little schedulable memory": (
        {f"{SMALL}.SchedulableMemory": 4000},
        ["info schedulable_memory"],
    ),
    "uneven memory": (BY_MEMORY | flexible("c5.xlarge", "r5.xlarge"), ["warning memory_spread"]),
    "memory scheduling overridden": (
        BY_MEMORY | {CUSTOM: [{"SelectTypeParameters": "CR_Core"}]},
        ["warning contradiction"],
    ),
    "two default queues": (
        {f"{GPU}.CustomSlurmSettings": {"Default": "YES"}},
        ["warning contradiction"],
    ),
    "memory set twice": (
        {f"{SMALL}.SchedulableMemory": 8000, f"{SMALL}.CustomSlurmSettings": {"RealMemory": 7000}},
        ["warning contradiction"],
    ),
    "RealMemory beyond the instance's": (
        {f"{SMALL}.CustomSlurmSettings": {"RealMemory": 9000}},
        ["warning contradiction"],
    ),
    "an external slurmdbd": (EXTERNAL | MUNGE, ["warning unencrypted_accounting"]),
    "the same without a munge key": (
        EXTERNAL,
        ["error external_slurmdbd", "warning unencrypted_accounting"],
    ),
    "the same with a database": (
        EXTERNAL | MUNGE | WITH_DATABASE,
        ["error external_slurmdbd", "warning unencrypted_accounting"],
    ),
    "51 queues": ({QUEUES: [queue(f"q{n}") for n in range(51)]}, ["error too_many"] * 2),
}


@pytest.mark.parametrize("edit", ACCEPTED.values(), ids=ACCEPTED)
def test_a_sound_file_has_no_findings(edit):
    assert found(edit) == []


@pytest.mark.parametrize(("edit", "code"), ERRORS.values(), ids=ERRORS)
def test_one_mistake_gives_one_error_and_refuses_rendering(edit, code):
    assert found(edit) == [f"error {code}"]
    with pytest.raises(Refused) as refused:
        render(edit)
    assert refused.value.code == code


@pytest.mark.parametrize(("edit", "expected"), OTHERS.values(), ids=OTHERS)
def test_findings_have_their_level(edit, expected):
    assert found(edit) == expected


@pytest.mark.parametrize(
    ("edit", "denied_in", "allowed_in"),
    [
        ({CUSTOM: [{"CommunicationParameters": "NoAddrCache"}]}, "3.8", "3.10"),
        ({f"{SMALL}.CustomSlurmSettings": {"Features": "a"}}, "3.14.1", "3.15"),
    ],
)
def test_the_release_picks_the_deny_list(edit, denied_in, allowed_in):
    assert found(edit, version=denied_in) == ["error denied_setting"]
    assert found(edit, version=allowed_in) == []


def test_schema_errors_hide_no_other_finding_and_cause_none():
    broken = inputs(
        {
            STRATEGY: "drain",
            f"{CPU}.CustomSlurmSettings": {"State": "DOWN"},
            f"{SMALL}.MinCount": 20,
            f"{SMALL}.MaxCount": "thirty",
            f"{T4}.MaxCont": 3,
            f"{GPU}.Networking": GONE,
        }
    )

    findings = dialects.validate(broken)

    assert [(item.code, item.path, line_of(broken.config, item)) for item in findings] == [
        ("bad_value", STRATEGY, "QueueUpdateStrategy: drain"),
        ("denied_setting", f"{CPU}.CustomSlurmSettings.State", "State: DOWN"),
        ("bad_value", f"{SMALL}.MaxCount", "MaxCount: thirty"),
        ("missing_key", f"{GPU}.Networking", "- Name: gpu"),
        ("unknown_key", f"{T4}.MaxCont", "MaxCont: 3"),
    ]
    assert findings[0].message.endswith("did you mean DRAIN?")
    assert findings[-1].message.endswith("did you mean MaxCount?")


def test_checks_that_need_instance_data_are_skipped_without_it():
    assert dialects.validate(Inputs(config=config({f"{SMALL}.SchedulableMemory": 10**6}))) == []


@pytest.mark.parametrize(
    ("written", "damaged", "codes"),
    [
        ('"NVIDIA"', '" nvidia "', set()),
        ('"NVIDIA"', '"AMD"', {"gpus_not_counted"}),
        ('"DefaultVCpus": 4', '"DefaultVCpus": null', {"incomplete_record"}),
        ('"SizeInMiB"', '"Size"', {"incomplete_record"}),
    ],
)
def test_a_gap_in_an_instance_record_is_not_silent(written, damaged, codes):
    records = Document(name="t", text=INSTANCE_TYPES.text.replace(written, damaged))
    findings = dialects.render(Inputs(config=EXAMPLE, instance_types=records), site()).findings
    assert {item.code for item in findings} == codes


def test_storage_that_the_storage_data_lacks_is_reported():
    [finding] = dialects.validate(inputs(storage(LUSTRE), storage_data={"fsx": None}))
    assert (finding.level, finding.path) == ("warning", "SharedStorage[scratch]")


def test_unreadable_side_inputs_are_reported_beside_the_rest():
    broken = Inputs(
        config=config({f"{CPU}.Name": "CPU"}),
        instance_types=Document(name="types.json", text="{"),
        storage_data=Document(name="storage.yaml", text="fxs: []"),
    )
    assert {(item.file, item.code) for item in dialects.validate(broken)} == {
        ("cluster.yaml", "bad_name"),
        ("types.json", "syntax"),
        ("storage.yaml", "unknown_key"),
    }


def test_a_launch_rule_only_warns_in_a_file_that_parallelcluster_accepted():
    text = HEAD_NODE_FORM.text.replace("ONDEMAND", "CAPACITY_BLOCK", 1)
    [finding] = dialects.validate(Inputs(config=Document(name="c", text=text)))
    assert (finding.level, finding.code) == ("warning", "node_count")


def test_no_damage_to_a_file_raises_anything_but_a_refusal():
    every_kind = WITH_DATABASE | storage(EFS, EBS, LUSTRE) | {"LoginNodes.Pools": [POOL]}
    sound = inputs(every_kind)
    junk = [None, "", "-", "-1", "a b", "²", [], {}, [[]], [None], [{}], {"a": {}}, {"Name": []}]
    chance = random.Random(0)
    outcomes = set()
    for _ in range(300):
        node = data = yaml.load(sound.config.text, yaml.CSafeLoader)
        while True:
            key = chance.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not isinstance(node[key], dict | list) or chance.random() < 0.15:
                break
            node = node[key]
        node[key] = chance.choice(junk)
        document = Document(name="c", text=yaml.dump(data, Dumper=yaml.CSafeDumper))
        damaged = sound.model_copy(update={"config": document})
        has_errors = any(item.level == "error" for item in dialects.validate(damaged))
        outcomes.add(has_errors)
        dialects.transition(damaged, sound, site())
        try:
            dialects.diff(sound.config, document, fleet_running=True)
            dialects.transition(sound, damaged, site())
            dialects.render(damaged, site())
        except Refused:
            assert has_errors
        else:
            assert not has_errors
    assert outcomes == {True, False}


def test_importing_the_dispatch_builds_no_configuration_model():
    code = "import sys, slurmroll.dialects, slurmroll.documents; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"yaml", "slurmroll.dialects.parallelcluster"} & set(modules)
