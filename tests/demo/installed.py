"""slurmroll as a user gets it: from a wheel, in a place that every user can read."""

import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


@contextmanager
def installed_from_wheel():
    """Yields a virtual environment. The tests' own Python may lie in a private home."""
    python = shutil.which("python3", path="/usr/bin")
    is_recent = "import sys; sys.exit(sys.version_info < (3, 11))"
    if not python or subprocess.run([python, "-c", is_recent]).returncode:
        pytest.skip("needs Python 3.11 or newer in /usr/bin: sudo apt-get install python3")
    with tempfile.TemporaryDirectory() as name:
        directory, pip = Path(name), [sys.executable, "-m", "pip", "--quiet"]
        directory.chmod(0o755)
        venv = directory / "venv"
        subprocess.run([*pip, "wheel", "--no-deps", "-w", directory, CHECKOUT], check=True)
        subprocess.run([python, "-m", "venv", "--without-pip", venv], check=True)
        pins = ["-c", CHECKOUT / "constraints.txt"]
        install = [*pip, "--python", venv, "install", *pins, *directory.glob("*.whl")]
        subprocess.run(install, check=True, umask=0o022)
        yield venv
