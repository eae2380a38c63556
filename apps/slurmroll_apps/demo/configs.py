"""The configuration that a demo cluster is created from, and two changes to it."""

from pathlib import Path

ORIGINAL = Path(__file__).with_name("cluster.yaml").read_text()
INSTANCE_TYPES = Path(__file__).with_name("instance-types.json").read_text()

STATIC_NODES = ("cpu-st-small-1", "cpu-st-small-2")

GROW = "grow.yaml"
LOG_JOBS = "log-jobs.yaml"


def write_configs(directory: Path, job_log: Path) -> None:
    grown = ORIGINAL.replace("MaxCount: 8", "MaxCount: 16").replace("12:00:00", "24:00:00")
    last_setting = "      - MaxJobCount: 20000\n"
    logging = f"      - JobCompType: jobcomp/filetxt\n      - JobCompLoc: {job_log}\n"
    texts = {
        "cluster.yaml": ORIGINAL,
        GROW: grown,
        LOG_JOBS: grown.replace("MaxCount: 16", "MaxCount: 20").replace(
            last_setting, last_setting + logging
        ),
    }
    for name, text in texts.items():
        (directory / name).write_text(text)
