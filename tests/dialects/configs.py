"""The example configuration, and edits of it."""

import copy
import json
import re
from pathlib import Path

import yaml

from slurmroll import dialects
from slurmroll.documents import read_document
from slurmroll.revision import Document, Inputs
from slurmroll.site.model import Site
from slurmroll.slurm import syntax

ROOT = Path(__file__).parents[2]
EXAMPLE = read_document(ROOT / "examples/cluster.yaml")
INSTANCE_TYPES = read_document(ROOT / "examples/instance-types.json")
HEAD_NODE_FORM = read_document(Path(__file__).with_name("head-node-form.yaml"))

SETTINGS = "Scheduling.SlurmSettings"
QUEUES = "Scheduling.SlurmQueues"
CPU, GPU = f"{QUEUES}[cpu]", f"{QUEUES}[gpu]"
SMALL, T4 = f"{CPU}.ComputeResources[small]", f"{GPU}.ComputeResources[t4]"
STRATEGY = f"{SETTINGS}.QueueUpdateStrategy"

DATABASE = {"Uri": "db.test:3307", "UserName": "acct", "PasswordSecretArn": "arn:secret"}
EFS = {
    "Name": "data",
    "MountDir": "/data",
    "StorageType": "Efs",
    "EfsSettings": {"FileSystemId": "fs-0a"},
}
LUSTRE = {
    "Name": "scratch",
    "MountDir": "/lustre",
    "StorageType": "FsxLustre",
    "FsxLustreSettings": {"FileSystemId": "fs-0b"},
}
NEW_LUSTRE = LUSTRE | {"FsxLustreSettings": {"StorageCapacity": 1200}}
EBS = {"Name": "apps", "MountDir": "/apps", "StorageType": "Ebs"}
POOL = {"Name": "login", "InstanceType": "t3.micro", "Count": 1, "Networking": {"SubnetIds": ["a"]}}

GONE = object()


def site(**parallelcluster):
    return Site(cluster="my-lab", parallelcluster=parallelcluster)


def queue(name, resource="r", **keys):
    resources = [{"Name": resource, "InstanceType": "c5.xlarge"}]
    return {"Name": name, "Networking": {"SubnetIds": ["a"]}, "ComputeResources": resources} | keys


def storage(*items):
    return {"SharedStorage": list(items)}


def change_set(*entries):
    keys = ("parameter", "currentValue", "requestedValue", "updatePolicy")
    text = json.dumps({"changeSet": [dict(zip(keys, entry, strict=True)) for entry in entries]})
    return Document(name="change-set.json", text=text)


def flexible(*types, at=SMALL):
    instances = [{"InstanceType": name} for name in types]
    return {f"{at}.InstanceType": GONE, f"{at}.Instances": instances}


def config(*edits):
    """Each edit maps parameters to values. `List[name]` adds, replaces or removes an item."""
    data = yaml.load(EXAMPLE.text, yaml.CBaseLoader)
    for edit in edits:
        for parameter, value in edit.items():
            _set(data, parameter, value)
    text = yaml.dump(data, Dumper=yaml.CSafeDumper, sort_keys=False)
    return Document(name="cluster.yaml", text=re.sub(r"'(\d+)'$", r"\1", text, flags=re.M))


def inputs(*edits, storage_data=None):
    data = storage_data and Document(name="storage.yaml", text=yaml.dump(storage_data))
    return Inputs(config=config(*edits), instance_types=INSTANCE_TYPES, storage_data=data)


def render(*edits, storage_data=None, **facts):
    return dialects.render(inputs(*edits, storage_data=storage_data), site(**facts))


def file(revision, ending):
    [found] = [file for file in revision.files if file.path.endswith(ending)]
    return found


def lines(text):
    return [line for _, line in syntax.logical_lines(text)]


def line_of(document, finding):
    return document.text.splitlines()[finding.line - 1].strip()


def _set(node, parameter, value):
    *steps, (key, name) = re.findall(r"([^.\[]+)(?:\[([^\]]*)\])?", parameter)
    for step, item in steps:
        node = node.setdefault(step, {})
        if item:
            [node] = [entry for entry in node if entry["Name"] == item]
    if name:
        node[key] = [entry for entry in node.get(key, []) if entry["Name"] != name]
        node[key] += [] if value is GONE else [copy.deepcopy(value)]
    elif value is GONE:
        node.pop(key, None)
    else:
        node[key] = copy.deepcopy(value)
