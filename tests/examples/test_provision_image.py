"""examples/provision_image.py, run as the worker runs it."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.aws import running_moto
from tests.support.changes import with_efs
from tests.support.lab import cluster_config, queue

HOOK = Path(__file__).parents[2] / "examples/provision_image.py"
TEMPLATES = ("lab-q-cr", "lab-q-big", "lab-other-cr")


class Cloud:
    def __init__(self, ec2):
        self.ec2 = ec2
        self.official, self.first, self.second = (
            ec2.register_image(Name=name)["ImageId"] for name in ("official", "first", "second")
        )
        data = {"ImageId": self.official, "InstanceType": "c5.large", "UserData": "ZWNobw=="}
        for name in TEMPLATES:
            ec2.create_launch_template(LaunchTemplateName=name, LaunchTemplateData=data)

    def versions(self, template):
        found = self.ec2.describe_launch_template_versions(LaunchTemplateName=template)
        return [version["LaunchTemplateData"] for version in found["LaunchTemplateVersions"]]

    def images(self, template):
        return [version["ImageId"] for version in self.versions(template)]

    def is_untouched(self):
        return all(self.images(name) == [self.official] for name in TEMPLATES)


@pytest.fixture
def cloud():
    with running_moto() as moto:
        yield Cloud(moto.client("ec2"))


def config(image=None, *others, cluster_image=None, **keys):
    """The queue `q` has two compute resources, and `other` never changes."""
    changing = queue(**keys) | ({"Image": {"CustomAmi": image}} if image else {})
    changing["ComputeResources"].append({"Name": "big", "InstanceType": "c5.2xlarge"})
    document = yaml.safe_load(cluster_config(changing, queue("other"), *others))
    if cluster_image:
        document["Image"]["CustomAmi"] = cluster_image
    return yaml.safe_dump(document)


def hook(old, new, action="apply", **env):
    old, new = (text and yaml.load(text, yaml.BaseLoader) for text in (old, new))
    call = {"cluster": "lab", "update_id": "u1", "action": action, "resources": []}
    return subprocess.run(
        [sys.executable, HOOK],
        input=json.dumps(call | {"old": old, "new": new}),
        env=os.environ | env,
        capture_output=True,
        text=True,
    )


def succeeds(*args):
    done = hook(*args)
    assert done.returncode == 0, done.stderr


def test_each_resource_of_the_queue_gets_one_version_however_often_it_runs(cloud):
    for _ in range(2):
        succeeds(config(), config(cloud.first, dynamic=9, CustomSlurmSettings={"MaxTime": 60}))

    for name in ("lab-q-cr", "lab-q-big"):
        before, after = cloud.versions(name)
        assert after == before | {"ImageId": cloud.first}
    assert cloud.images("lab-other-cr") == [cloud.official]


def test_a_queue_finds_the_official_image_again(cloud):
    succeeds(config(), config(cloud.first))
    succeeds(config(cloud.first), config(cloud.second))
    succeeds(config(cloud.second), config())

    assert cloud.images("lab-q-cr") == [cloud.official, cloud.first, cloud.second, cloud.official]


def test_a_queue_without_an_image_gets_the_clusters(cloud):
    succeeds(config(cloud.first, cluster_image=cloud.second), config(cluster_image=cloud.second))

    assert cloud.images("lab-q-cr")[-1] == cloud.second
    assert cloud.images("lab-other-cr") == [cloud.official]


def test_an_undo_changes_only_what_was_changed(cloud):
    half = yaml.safe_load(config(cloud.first))
    del half["Scheduling"]["SlurmQueues"][0]["ComputeResources"][1]
    succeeds(config(), yaml.safe_dump(half))

    succeeds(config(cloud.first), config(), "undo")

    assert cloud.images("lab-q-cr") == [cloud.official, cloud.first, cloud.official]
    assert cloud.images("lab-q-big") == [cloud.official]


def test_naming_the_official_image_can_be_undone(cloud):
    succeeds(config(), config(cloud.official))
    succeeds(config(cloud.official), config(), "undo")

    assert cloud.is_untouched()


def test_it_does_not_guess_the_official_image(cloud):
    done = hook(config(cloud.official), config())

    assert done.returncode == 1
    assert "no record of the official image" in done.stderr
    assert cloud.is_untouched()


@pytest.mark.parametrize(
    ("changed", "named"),
    [
        (lambda image: config(image, queue("extra")), "Scheduling.SlurmQueues.extra"),
        (lambda image: config(image, instance_type="c5.xlarge"), "cr.InstanceType"),
        (lambda image: config(image, Iam={"InstanceRole": "arn"}), "q.Iam.InstanceRole"),
        (lambda image: config(cluster_image=image), "not Image.CustomAmi"),
        (lambda image: with_efs(config(image), "/data"), "SharedStorage"),
        (lambda image: config("ami-0123456789abcdef0"), "ami-0123456789abcdef0"),
    ],
    ids=["queue", "instance type", "role", "head node's image", "storage", "unknown image"],
)
def test_it_refuses_what_it_cannot_do_and_has_nothing_to_undo(cloud, changed, named):
    done = hook(config(), changed(cloud.first))

    assert done.returncode == 1
    assert named in done.stderr
    succeeds(changed(cloud.first), config(), "undo")
    assert cloud.is_untouched()


def test_one_missing_template_leaves_the_others_alone(cloud):
    cloud.ec2.delete_launch_template(LaunchTemplateName="lab-q-cr")

    done = hook(config(), config(cloud.first))

    assert (done.returncode, done.stderr) == (1, "there is no launch template lab-q-cr\n")
    assert cloud.images("lab-q-big") == [cloud.official]


def test_it_refuses_without_the_old_configuration(cloud):
    assert hook(None, config(cloud.first)).returncode == 1
    succeeds(config(cloud.first), None, "undo")
    assert cloud.is_untouched()


def test_it_asks_to_be_tried_again_when_aws_does_not_answer(cloud):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        done = hook(config(), config(cloud.first), AWS_ENDPOINT_URL=url, AWS_MAX_ATTEMPTS="1")

    assert done.returncode == 75
    assert cloud.is_untouched()
