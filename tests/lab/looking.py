"""What the lab's cluster really looks like, by Slurm's own commands."""

import re
from pathlib import Path

from tests.support.lab import eventually


def running_job(lab, *options):
    job = lab.sbatch(*options)
    eventually(lambda: lab.job_state(job) == "RUNNING", 60)
    return job


def runs_undisturbed(lab, job):
    shown = lab.run("scontrol", "show", "job", job)
    return "JobState=RUNNING" in shown and "Restarts=0" in shown


def setting(lab, key):
    return re.search(rf"(?m)^{key}\s*= (.*)", lab.run("scontrol", "show", "config"))[1]


def runs_the_files(lab):
    return setting(lab, "HASH_VAL") == "Match"


def node_names(lab):
    return set(re.findall(r"NodeName=(\S+)", lab.run("scontrol", "show", "node")))


def partitions(lab):
    return dict(line.split() for line in lab.run("sinfo", "-h", "-o", "%R %a").splitlines())


def fences(lab):
    return re.findall(r"ReservationName=(\S+)", lab.run("scontrol", "show", "reservation"))


def boot_time(lab, node):
    def shown():
        return re.search(r"BootTime=(\S+)", lab.run("scontrol", "show", "node", node))[1]

    eventually(lambda: shown() != "None")
    return shown()


def has_slurmd(lab, node):
    return f"-N {node}\n" in lab.run("ps", "-eo", "args")


def clustermgtd(lab):
    return lab.supervised("clustermgtd").status()


def files(lab):
    """Each file with what any write would change."""
    roots = (lab.site.slurm.etc_dir, lab.site.parallelcluster.etc_dir)
    paths = (path for root in roots for path in Path(root).rglob("*"))
    return {
        path: (path.read_bytes(), path.stat().st_ino)
        for path in paths
        if ".slurm_plugin" not in path.parts and path.is_file()
    }


def contents(lab):
    return {path: content for path, (content, _) in files(lab).items()}
