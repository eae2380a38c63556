"""slurmroll as a user gets it, in a place that every user can read."""

import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


@contextmanager
def installed_from_wheel(extras=""):
    """Yields a virtual environment."""
    with _empty_venv() as venv:
        _pip("wheel", "--no-deps", "--wheel-dir", venv.parent, CHECKOUT)
        (wheel,) = venv.parent.glob("*.whl")
        _pip("--python", venv, "install", "-c", CHECKOUT / "constraints.txt", f"{wheel}{extras}")
        yield venv


@contextmanager
def installed_from_git(extras=""):
    """From a repository of the files as they are now. As with any URL, nothing is pinned."""
    with _empty_venv() as venv:
        repository = venv.parent / "slurmroll.git"
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
        git += [f"--git-dir={repository}", f"--work-tree={CHECKOUT}"]
        subprocess.run(["git", "init", "--quiet", "--bare", repository], check=True)
        subprocess.run([*git, "add", "--all"], check=True, cwd=CHECKOUT)
        subprocess.run([*git, "commit", "--quiet", "--message=All"], check=True, cwd=CHECKOUT)
        url = f"git+file://localhost{repository}"  # pip 23 takes none without a host
        _pip("--python", venv, "install", f"slurmroll{extras} @ {url}")
        yield venv


@contextmanager
def _empty_venv():
    """Of the system's Python, since the tests' own may lie in a private home."""
    python = shutil.which("python3", path="/usr/bin")
    is_recent = "import sys; sys.exit(sys.version_info < (3, 11))"
    if not python or subprocess.run([python, "-c", is_recent]).returncode:
        pytest.skip("needs Python 3.11 or newer in /usr/bin: sudo apt-get install python3")
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        venv = Path(name, "venv")
        subprocess.run([python, "-m", "venv", "--without-pip", venv], check=True, umask=0o022)
        yield venv


def _pip(*args):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *args], check=True, umask=0o022)
