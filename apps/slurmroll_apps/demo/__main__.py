"""python -m slurmroll_apps.demo DIRECTORY: a worker for the simulated cluster kept there."""

import os
from pathlib import Path

import click

from slurmroll_apps.demo import configs, simulated
from slurmroll_apps.demo.terminal import SLURMROLL


@click.command()
@click.argument("directory", type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
def main(directory: Path) -> None:
    """Run a worker for the simulated cluster `demo` in DIRECTORY, created on first use."""
    head = directory / "head"
    site_file = head / simulated.SITE_FILE
    if not site_file.exists():
        head.mkdir(parents=True, exist_ok=True)
        configs.write_configs(directory, simulated.JOB_LOG)
        simulated.create_cluster(head)
    os.execv(SLURMROLL[0], [*SLURMROLL, "worker", "--site", str(site_file)])


if __name__ == "__main__":
    main()
