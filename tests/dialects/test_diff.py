from typing import get_args, get_origin

import pytest
from pydantic import BaseModel

from slurmroll import dialects
from slurmroll.dialects.parallelcluster.policies import POLICIES
from slurmroll.dialects.parallelcluster.schema.cluster import Config
from slurmroll.errors import Refused
from tests.dialects.configs import (
    CPU,
    EBS,
    EFS,
    GONE,
    GPU,
    NEW_LUSTRE,
    POOL,
    QUEUES,
    SETTINGS,
    SMALL,
    STRATEGY,
    config,
    flexible,
    queue,
    site,
    storage,
)

STOP, DRAIN, TERMINATE = ({STRATEGY: name} for name in ("COMPUTE_FLEET_STOP", "DRAIN", "TERMINATE"))
GROUP = f"{CPU}.Networking.PlacementGroup"
SUBNETS = f"{CPU}.Networking.SubnetIds"
LOGIN = {"LoginNodes.Pools": [POOL]}
CHEF = "DevSettings.Cookbook.ExtraChefAttributes"
OK, WAIT, NEVER = "SUCCEEDED", "ACTION NEEDED", "FAILED"


# Both files, then the new one: the check of every entry with the fleet running, and stopped.
CHECKS = {
    "a custom setting": ({}, {f"{CPU}.CustomSlurmSettings.MaxTime": 5}, [OK], [OK]),
    "the head node's type": ({}, {"HeadNode.InstanceType": "c5.large"}, [NEVER], [NEVER]),
    "the bucket": ({}, {"CustomS3Bucket": "b"}, [WAIT], [WAIT]),
    "an instance type": ({}, {f"{SMALL}.InstanceType": "m5.xlarge"}, [WAIT], [OK]),
    "a default spelled out": ({}, {f"{SETTINGS}.EnableMemoryBasedScheduling": False}, [WAIT], [OK]),
    "only the strategy": ({}, TERMINATE, [], []),
    "an image with DRAIN": (STOP, DRAIN | {f"{CPU}.Image.CustomAmi": "ami-1"}, [OK], [OK]),
    "an image without": ({}, STOP | {f"{CPU}.Image.CustomAmi": "ami-1"}, [WAIT], [OK]),
    "a strategy's key outside a queue": (
        {"DevSettings.NodePackage": "a"},
        {"DevSettings.EfaInterfaceType": "efa"},
        [WAIT],
        [OK],
    ),
    "a type swapped in a list": (
        flexible("c5.xlarge"),
        flexible("m5.xlarge"),
        [OK, WAIT],
        [OK, OK],
    ),
    "a new queue": (STOP, {f"{QUEUES}[a]": queue("a")}, [OK], [OK]),
    "a queue removed with DRAIN": ({}, {GPU: GONE}, [WAIT], [OK]),
    "a queue removed with TERMINATE": ({}, TERMINATE | {GPU: GONE}, [OK], [OK]),
    "growing": ({}, {f"{SMALL}.MaxCount": 9, f"{SMALL}.MinCount": 3}, [OK, OK], [OK, OK]),
    "shrinking": ({}, {f"{SMALL}.MaxCount": 7}, [WAIT], [OK]),
    "more static nodes alone": ({}, {f"{SMALL}.MinCount": 3}, [WAIT], [OK]),
    "fewer static nodes alone": ({}, {f"{SMALL}.MinCount": 1}, [WAIT], [OK]),
    "fewer static nodes while growing": (
        {},
        {f"{SMALL}.MinCount": 1, f"{SMALL}.MaxCount": 9},
        [OK, OK],
        [OK, OK],
    ),
    "a managed group added": ({}, {GROUP: {"Enabled": True}}, [OK], [OK]),
    "a managed group removed": ({GROUP: {"Enabled": True}}, {GROUP: GONE}, [WAIT], [OK]),
    "a managed group overridden": (
        {GROUP: {"Enabled": True}},
        {f"{SMALL}.Networking.PlacementGroup.Name": "g"},
        [WAIT],
        [OK],
    ),
    "a named group removed": ({GROUP: {"Enabled": True, "Name": "g"}}, {GROUP: GONE}, [OK], [OK]),
    "a subnet added": (STOP | {SUBNETS: ["a"]}, {SUBNETS: ["a", "b"]}, [OK], [OK]),
    "a subnet replaced": (STOP, {SUBNETS: ["b"]}, [WAIT], [OK]),
    "a subnet under managed Lustre": (storage(NEW_LUSTRE), {SUBNETS: ["b"]}, [WAIT], [WAIT]),
    "existing storage": (STOP, storage(EFS), [OK], [OK]),
    "a volume": (STOP, storage(EBS), [WAIT], [OK]),
    "a volume beside login nodes": (LOGIN, storage(EBS), [WAIT], [OK]),
    "storage at /home": ({}, storage(EFS | {"MountDir": "home"}), [WAIT], [WAIT]),
    "a volume's directory": (STOP | storage(EBS), storage(EBS | {"MountDir": "/b"}), [WAIT], [OK]),
    "all Lustre settings removed": (
        storage(NEW_LUSTRE),
        {"SharedStorage[scratch].FsxLustreSettings": GONE},
        [NEVER],
        [NEVER],
    ),
    "a pool's type": (LOGIN, {"LoginNodes.Pools[login].InstanceType": "t3.large"}, [WAIT], [OK]),
    "a pool added": (LOGIN, {"LoginNodes.Pools[b]": POOL | {"Name": "b"}}, [OK], [OK]),
    "a pool with no nodes removed": (
        {"LoginNodes.Pools": [POOL | {"Count": 0}]},
        {"LoginNodes": GONE},
        [OK],
        [OK],
    ),
    "a step of a sequence": (
        STOP | {f"{CPU}.CustomActions.OnNodeStart.Sequence": [{"Script": "s3://a"}]},
        {f"{CPU}.CustomActions.OnNodeStart.Sequence": [{"Script": "s3://b"}]},
        [WAIT],
        [OK],
    ),
    "a name that the validators refuse": ({}, {f"{QUEUES}[A_B]": queue("A_B")}, [OK], [OK]),
}


@pytest.mark.parametrize(("both", "edit", "running", "stopped"), CHECKS.values(), ids=CHECKS)
def test_each_policy_decides_as_parallelcluster_does(both, edit, running, stopped):
    for fleet_running, expected in ((True, running), (False, stopped)):
        verdict = dialects.diff(config(both), config(both, edit), fleet_running=fleet_running)
        assert [change.check for change in verdict.changes] == expected
        assert verdict.allowed == (set(expected) <= {OK})


@pytest.mark.parametrize(
    ("edit", "allowed"),
    [
        ({"Tags": [{"Key": "a", "Value": "b"}]}, True),
        ({CHEF: '{"cluster": {"slurm": {"reconfigure_timeout": 600}}}'}, True),
        ({CHEF: '{"cluster": {"other": 1}}'}, False),
    ],
)
def test_later_releases_allow_more(edit, allowed):
    both = {CHEF: "{}"}
    verdicts = [
        dialects.diff(
            config(both), config(both, edit), fleet_running=True, site=site(version=version)
        ).allowed
        for version in ("3.11", "3.16")
    ]
    assert verdicts == [False, allowed]


def test_entries_have_parallelclusters_format_and_types():
    new = config({f"{SMALL}.MaxCount": 9, f"{CPU}.Iam.InstanceRole": "r", "SharedStorage": [EFS]})

    assert dialects.diff(config(), new, fleet_running=True).to_json() == {
        "allowed": True,
        "changeSet": [
            {
                "parameter": f"{SMALL}.MaxCount",
                "requestedValue": 9,
                "currentValue": 8,
                "updatePolicy": "RESIZE_UPDATE_STRATEGY_ON_REMOVE",
            },
            {
                "parameter": f"{CPU}.Iam",
                "requestedValue": {"InstanceRole": "r"},
                "currentValue": "-",
                "updatePolicy": "SUPPORTED",
            },
            {
                "parameter": "SharedStorage",
                "requestedValue": EFS,
                "currentValue": None,
                "updatePolicy": "SHARED_STORAGE_UPDATE_POLICY",
            },
        ],
    }


def test_a_misspelt_key_is_not_passed_over():
    with pytest.raises(Refused, match="did you mean MaxCount"):
        dialects.diff(config(), config({f"{SMALL}.MaxCont": 3}), fleet_running=True)


def test_every_policy_is_for_a_key_that_exists():
    def shapes(annotation, place):
        yield place
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            for field in annotation.model_fields.values():
                yield from shapes(field.annotation, f"{place}.{field.alias}".lstrip("."))
        for inner in get_args(annotation):
            yield from shapes(inner, place + "[]" * (get_origin(annotation) is tuple))

    assert POLICIES.keys() - set(shapes(Config, "")) == set()
