"""A lab under systemd with slurmroll in /opt, ready for `init --install`."""

import json
import re
import subprocess
from contextlib import contextmanager

from tests.demo.installed import CHECKOUT
from tests.support.lab import cluster_config, queue, running_lab

SLURMROLL = "/opt/slurmroll/bin/slurmroll"
WORKER = "slurmroll-worker.service"

# Every path is private to the lab: /etc is an overlay there, and the others are mounted anew.
PREPARE = """
mkdir /run/venv && cp -a "$1/." /run/venv
for folder in /opt /var/lib /var/backups /usr/local/bin; do
    mount -t tmpfs -o mode=755 fresh $folder
done
mv /run/venv /opt/slurmroll
sed -i '1s|.*|#!/opt/slurmroll/bin/python|' /opt/slurmroll/bin/slurmroll
ln -s /opt/slurmroll/bin/slurmroll /usr/local/bin/
mkdir /opt/parallelcluster
ln -s "$2" /opt/parallelcluster/shared
ln -s "$3" /etc/parallelcluster
"""


@contextmanager
def fresh_head_node(tmp_path_factory, venv):
    with running_lab(tmp_path_factory, manager="systemd") as lab:
        folders = lab.site.parallelcluster
        lab.run("sh", "-ec", PREPARE, "sh", venv, folders.shared_dir, folders.etc_dir)
        yield lab
        print(lab.run("journalctl", "--no-pager", "--lines=60"))


def shell(lab, script, *args):
    """As root would type it, with a strict umask."""
    path = "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    argv = [
        "env",
        path,
        "no_proxy=*",
        "bash",
        "-ec",
        f"umask 077; cd /run\n{script}",
        "bash",
        *args,
    ]
    return subprocess.run(lab.wrap(argv), capture_output=True, text=True, timeout=200)


def slurmroll(lab, *args, exit_code=0):
    done = shell(lab, 'slurmroll "$@" --json', *args)
    assert done.returncode == exit_code, done.stdout + done.stderr
    return json.loads(done.stdout)


def shown(lab, unit, name):
    return lab.run("systemctl", "show", "--value", "--property", name, unit).strip()


def grown(directory, dynamic):
    path = directory / f"cluster-{dynamic}.yaml"
    path.write_text(cluster_config(queue(dynamic=dynamic)))
    return path


def commands_under(heading, page="ops/runbook.md"):
    """The blocks of commands in that section."""
    section = (CHECKOUT / page).read_text().partition(f"## {heading}\n")[2].partition("\n## ")[0]
    blocks = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    assert blocks, heading
    return blocks


def follow(lab, commands):
    done = shell(lab, commands)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
