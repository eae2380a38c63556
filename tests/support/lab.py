"""Real Slurm for tests: labs, small configurations for them, and a cluster inside one."""

import json
import pickle
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import yaml

from slurmroll_apps.lab import Lab, LabDatabase, why_no_lab
from slurmroll_apps.lab.requirements import FOR_ACCOUNTING

UNUSED_SECRET = "arn:aws:secretsmanager:us-east-1:123456789012:secret:database-AbCdEf"
INSTANCE_TYPES = json.dumps(
    {
        name: {
            "InstanceType": name,
            "VCpuInfo": {"DefaultVCpus": cpus, "DefaultThreadsPerCore": 2},
            "MemoryInfo": {"SizeInMiB": cpus * 2048},
            "ProcessorInfo": {"SupportedArchitectures": ["x86_64"]},
        }
        for name, cpus in {"c5.large": 2, "c5.xlarge": 4, "c5.2xlarge": 8}.items()
    }
)


def queue(name="q", *, static=2, dynamic=2, instance_type="c5.large", **keys):
    """Its nodes are NAME-st-cr-N and NAME-dy-cr-N."""
    resource = {
        "Name": "cr",
        "InstanceType": instance_type,
        "MinCount": static,
        "MaxCount": static + dynamic,
    }
    networking = {"SubnetIds": ["subnet-12345678"]}
    return {"Name": name, "Networking": networking, "ComputeResources": [resource], **keys}


def cluster_config(*queues, **slurm_settings):
    scheduling = {"Scheduler": "slurm", "SlurmQueues": list(queues or [queue()])}
    return yaml.safe_dump(
        {
            "Region": "us-east-1",
            "Image": {"Os": "alinux2"},
            "HeadNode": {"InstanceType": "c5.large", "Networking": {"SubnetId": "subnet-12345678"}},
            "Scheduling": scheduling
            | ({"SlurmSettings": slurm_settings} if slurm_settings else {}),
        }
    )


def database_settings(secret=UNUSED_SECRET, **keys):
    """The lab's database, for `cluster_config(Database=...)`."""
    login = {"UserName": LabDatabase.USER, "PasswordSecretArn": secret}
    return {"Uri": LabDatabase.URI, **login, **keys}


def eventually(done, seconds=30):
    deadline = time.monotonic() + seconds
    while not done():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def read_text(path):
    return Path(path).read_text() if Path(path).exists() else None


def with_timing(site, **seconds):
    return site.model_copy(update={"timing": site.timing.model_copy(update=seconds)})


def custom_settings_file(site):
    return site.slurm.etc_dir / "pcluster/custom_slurm_settings_include_file_slurm.conf"


@contextmanager
def appended(path, text):
    """The file has this text at its end for a while."""
    before = path.read_text()
    path.write_text(f"{before}{text}\n")
    try:
        yield
    finally:
        path.write_text(before)


def require_lab(*further_programs):
    if reason := why_no_lab(*further_programs):
        pytest.skip(reason)


@contextmanager
def running_lab(tmp_path_factory, config=None, instance_types=INSTANCE_TYPES, **options):
    """For a fixture of any scope. Takes the options of `Lab`."""
    require_lab(
        *(["systemctl"] if options.get("manager") == "systemd" else []),
        *(["debootstrap"] if options.get("slurm") == "24.11" else []),
        *(FOR_ACCOUNTING if options.get("accounting") else []),
    )
    directory = tmp_path_factory.mktemp("lab")
    with Lab(directory, config or cluster_config(), instance_types, **options) as lab:
        yield lab


@pytest.fixture
def make_lab(tmp_path_factory):
    """Starts labs that end with the test."""
    with ExitStack() as labs:
        yield lambda *args, **options: labs.enter_context(
            running_lab(tmp_path_factory, *args, **options)
        )


def cluster_in(lab, site=None, *, env=None, under=()):
    """A `RealCluster` that runs inside the lab, since Slurm cannot be reached from outside.

    `under` is a command to run it with, such as setpriv.
    """
    server = Path(__file__).with_name("cluster_server.py")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = lab.spawn([*under, sys.executable, "-P", server], env=env, **pipes).popen

    def send(message):
        pickle.dump(message, process.stdin)
        process.stdin.flush()

    def call(path, args, kwargs):
        send((path, args, kwargs))
        returned, value = pickle.load(process.stdout)
        if not returned:
            raise value
        return value

    send((site or lab.site).model_dump())
    return _Attribute(call)


class _Attribute:
    def __init__(self, call, path=""):
        self._call, self._path = call, path

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return _Attribute(self._call, f"{self._path}.{name}".lstrip("."))

    def __call__(self, *args, **kwargs):
        return self._call(self._path, args, kwargs)
