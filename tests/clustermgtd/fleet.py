"""A lab whose clustermgtd is ParallelCluster's own, with moto for its cloud."""

import json
import re
import sys
import time
from configparser import ConfigParser
from pathlib import Path

from slurmroll.cluster import reports
from slurmroll_apps.lab.headnode import ADDRESS, HOSTNAME, write_files
from tests.clustermgtd.package import clustermgtd_program
from tests.support.aws import REGION
from tests.support.lab import cluster_in

PATIENCE = 90  # each of the daemon's loops sleeps for 5 s

_TABLE = "parallelcluster-slurm-lab"
# A node that has just resumed is not_responding until Slurm's next ping.
_IN_SERVICE = {"cloud", "idle", "allocated", "mixed", "not_responding"}
_BOOTING = ("State=DOWN", "Reason=booting")
_LOGGING = """\
[loggers]
keys=root
[handlers]
keys=output
[formatters]
keys=timed
[logger_root]
level=INFO
handlers=output
[handler_output]
class=StreamHandler
formatter=timed
args=(sys.stdout,)
[formatter_timed]
format=%(asctime)s %(levelname)s %(message)s
"""


class Fleet:
    def __init__(self, lab, moto):
        self.lab, self.moto, self.ec2 = lab, moto, moto.client("ec2")
        self.daemon = lab.supervised("clustermgtd")
        self.official_image = self.image("official")
        self._home = lab.directory / "fleet"
        self._slow_boot = self._home / "slow-boot"
        self._overrides = self._home / "run_instances_overrides.json"
        self._plugin = lab.site.parallelcluster.etc_dir / "slurm_plugin"

    def take_over(self):
        """Gives the lab's static nodes an instance each, and swaps the lab's stand-in out."""
        self.daemon.stop()
        self.moto.client("dynamodb").create_table(
            TableName=_TABLE,
            KeySchema=[{"AttributeName": "Id", "KeyType": "HASH"}],
            AttributeDefinitions=[{"AttributeName": "Id", "AttributeType": "S"}],
            BillingMode="PAY_PER_REQUEST",
        )
        for queue in json.loads((self._plugin / "fleet-config.json").read_text()):
            self.add_template(queue)
        self._configure()
        self._leave_termination_to_it()
        self._supervise()
        static = [name for name in self.nodes() if "-st-" in name]
        for node in static:
            template = {"LaunchTemplateName": f"lab-{node.partition('-')[0]}-cr"}
            started = self.ec2.run_instances(LaunchTemplate=template, MinCount=1, MaxCount=1)
            instance = f"InstanceId={started['Instances'][0]['InstanceId']}"
            self.lab.run("scontrol", "update", f"NodeName={node}", instance, *_BOOTING)
        machines = Path(__file__).with_name("machines.py")
        self.lab.spawn([sys.executable, "-P", machines, self._home / "ids", self._slow_boot])
        self.wait_until("the static nodes", lambda: all(map(self.is_in_service, static)))
        self.daemon.start()
        self.await_loops(1)

    def image(self, name):
        return self.ec2.register_image(Name=name)["ImageId"]

    def add_template(self, queue):
        tags = {"parallelcluster:cluster-name": "lab", "parallelcluster:node-type": "Compute"}
        listed = [{"Key": key, "Value": value} for key, value in tags.items()]
        self.ec2.create_launch_template(
            LaunchTemplateName=f"lab-{queue}-cr",
            LaunchTemplateData={
                "ImageId": self.official_image,
                "InstanceType": "c5.large",
                "TagSpecifications": [{"ResourceType": "instance", "Tags": listed}],
            },
        )

    def add_settings(self, **settings):
        with (self._plugin / "parallelcluster_clustermgtd.conf").open("a") as file:
            file.writelines(f"{key} = {value}\n" for key, value in settings.items())

    def fail_launches(self, queue):
        """moto never lacks capacity, but for a static node the daemon treats all errors alike."""
        missing = {"LaunchTemplate": {"LaunchTemplateName": "missing"}}
        write_files({self._overrides: json.dumps({queue: {"cr": missing}})})

    def allow_launches(self):
        self._overrides.unlink()

    def hold_boots(self):
        self._slow_boot.touch()

    def finish_boots(self):
        self._slow_boot.unlink()

    def nodes(self):
        return reports.nodes(self.lab.run("scontrol", "--all", "show", "node"))

    def running(self):
        """Each running instance's image, by its id."""
        groups = self.ec2.describe_instances()["Reservations"]
        instances = (item for group in groups for item in group["Instances"])
        return {i["InstanceId"]: i["ImageId"] for i in instances if i["State"]["Name"] == "running"}

    def instance_of(self, node):
        """Its running instance, if it has one."""
        found = re.search(r"InstanceId=(\S+)", self.lab.run("scontrol", "show", "node", node))
        return found[1] if found and found[1] in self.running() else None

    def image_of(self, node):
        return self.running().get(self.instance_of(node))

    def is_in_service(self, node):
        return self.lab.node_flags(node) <= _IN_SERVICE

    def log(self):
        return (self.lab.directory / "log/clustermgtd.out").read_text()

    def wait_until(self, what, done):
        deadline = time.monotonic() + PATIENCE
        while not done():
            assert time.monotonic() < deadline, f"gave up waiting for {what}: {self.nodes()}"
            time.sleep(0.3)

    def await_loops(self, count):
        """The first of them may have looked at Slurm already."""
        heartbeat = self.lab.site.heartbeat_file
        for _ in range(count):
            last = heartbeat.read_text()
            self.wait_until("a heartbeat", lambda last=last: heartbeat.read_text() != last)

    def _configure(self):
        settings = {
            "region": REGION,
            "cluster_name": "lab",
            "dynamodb_table": _TABLE,
            "head_node_private_ip": ADDRESS,
            "head_node_hostname": HOSTNAME,
            "heartbeat_file_path": self.lab.site.heartbeat_file,
            "fleet_config_file": self._plugin / "fleet-config.json",
            "run_instances_overrides": self._overrides,
            "create_fleet_overrides": self._home / "create_fleet_overrides.json",
            "logging_config": self._home / "logging.conf",
            "loop_time": 1,
            # moto has neither consoles nor health checks.
            "compute_console_logging_enabled": False,
            "disable_all_health_checks": True,
        }
        self.add_settings(**settings)
        write_files({self._home / "logging.conf": _LOGGING})
        (self._home / "ids").mkdir()
        scripts = {
            "sudo": 'exec "$@"',
            # A slurmd 24.11 that starts or reloads without its instance id erases Slurm's record
            # of it, and the daemon then replaces the node.
            "slurmd": f'exec /usr/sbin/slurmd "$@" --instance-id "$(cat {self._home}/ids/$3)"',
        }
        for name, line in scripts.items():
            write_files({self._home / "path" / name: f"#!/bin/sh\n{line}\n"}, 0o755)
        # It looks for Slurm's etc directory beside its bin directory.
        (self._home / "bin").symlink_to(self.lab.site.slurm.bin_dir)
        (self._home / "etc").symlink_to(self.lab.site.slurm.etc_dir)

    def _leave_termination_to_it(self):
        """As on ParallelCluster, where a power-down only waits, for two of the daemon's loops."""
        write_files({self.lab.directory / "bin/suspend": "#!/bin/sh\n"}, 0o755)
        conf = self.lab.site.slurm.conf
        conf.write_text(re.sub(r"SuspendTimeout=\d+", "SuspendTimeout=12", conf.read_text()))
        cluster_in(self.lab).slurm.reconfigure()

    def _supervise(self):
        path = f"PATH={self._home}/path:{self.lab.directory}/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        environment = self.moto.env | {
            "CONFIG_FILE": self._plugin / "parallelcluster_clustermgtd.conf",
            "SLURM_BINARIES_DIR": self._home / "bin",
        }
        assignments = " ".join(f"{key}={value}" for key, value in environment.items())
        conf = self.lab.directory / "supervisord.conf"
        entries = ConfigParser(interpolation=None)
        entries.read(conf)
        daemon, cloud = entries["program:clustermgtd"], entries["program:cloud"]
        daemon["command"] = f"env {path} {assignments} {clustermgtd_program()}"
        cloud["command"] = f"env {path} {cloud['command']}"
        with conf.open("w") as file:
            entries.write(file)
        self.lab.run("supervisorctl", "-c", conf, "update", "clustermgtd", "cloud")
        self.lab.supervised("cloud").start()
