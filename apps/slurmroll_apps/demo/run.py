"""Setting the demo up, and leaving nothing behind."""

import os
import shlex
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NoReturn

import click

from slurmroll.client.access import Scope
from slurmroll.errors import Fault, Refused
from slurmroll.store.connection import URL_VARIABLE, connect
from slurmroll.store.keys import Keys
from slurmroll.variables import API_URL_VARIABLE
from slurmroll_apps import api
from slurmroll_apps.api.tokens import Tokens
from slurmroll_apps.cli.target import SITE_VARIABLE
from slurmroll_apps.demo import configs, story
from slurmroll_apps.demo.real import RealStage
from slurmroll_apps.demo.simulated import SimulatedStage
from slurmroll_apps.demo.stage import Stage
from slurmroll_apps.demo.terminal import SLURMROLL, Shell, heading, say
from slurmroll_apps.lab import why_no_lab
from slurmroll_apps.private_redis import PrivateRedis
from slurmroll_apps.tethered import Tethered

_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_USUAL_FLOWER_PORT, _USUAL_API_PORT = 5555, 8080
_START_TIMEOUT = 60


def run_demo(*, real: bool, keep: bool) -> None:
    if real and (reason := why_no_lab()):
        raise Refused("no_lab", reason)
    with _until_signalled() as cleanup:
        directory = Path(tempfile.mkdtemp(prefix="slurmroll-demo-")).resolve()
        cleanup.callback(shutil.rmtree, directory)

        heading("Starting Redis, Flower, a cluster and its worker")
        url = cleanup.enter_context(PrivateRedis(directory / "redis")).url
        # The viewer's own settings may name a real cluster.
        env = {k: v for k, v in os.environ.items() if not k.startswith(("SLURMROLL_", "CELERY_"))}
        env |= {URL_VARIABLE: url, "TMPDIR": str(directory)}

        port, flower_log = _free_port(_USUAL_FLOWER_PORT), directory / "flower.log"
        serve = [*SLURMROLL, "flower", "--port", str(port), "--db", str(directory / "flower")]
        flower = Tethered(serve, flower_log, env)
        cleanup.callback(flower.kill)

        stage: Stage = (RealStage if real else SimulatedStage)(directory / "head", cleanup)
        env[SITE_VARIABLE] = str(stage.site_file)
        worker_log = directory / "worker.log"
        worker_runs = stage.start_worker(env, worker_log)
        configs.write_configs(directory, stage.job_log)

        with connect(url) as redis:
            lease = Keys.of(stage.site.cluster).owner
            _await_start(lambda: redis.exists(lease), worker_runs, worker_log)
            # Flower misses the events that are sent before it subscribes.
            _await_start(redis.pubsub_numpat, lambda: flower.running, flower_log)
        flower_url = f"http://127.0.0.1:{port}"
        say(f"The cluster is named {stage.site.cluster}: {stage.description}.")
        say(f"Flower shows each step at {flower_url}/tasks")

        story.tell(stage, Shell(directory, env))

        heading("Keep exploring")
        if not keep:
            option = "--real --keep" if real else "--keep"
            quoted = shlex.quote(option)
            say("To leave all this running, browse Flower and type commands of your own:")
            click.echo(f"\n  slurmroll demo {option}    # in a clone: make demo ARGS={quoted}")
            return
        if api.is_installed():
            _offer_console(directory, env, flower_url, cleanup)
        else:
            say("With slurmroll's `api` extra installed, the console would be running too.")
        _invite(stage, directory, url, flower_url)
        while True:
            signal.pause()


def _offer_console(
    directory: Path, env: Mapping[str, str], flower_url: str, cleanup: ExitStack
) -> None:
    port, log = _free_port(_USUAL_API_PORT), directory / "api.log"
    serve = [*SLURMROLL, "api", "--port", str(port), "--flower-url", flower_url]
    server = Tethered(serve, log, env)
    cleanup.callback(server.kill)
    token = Tokens(env[URL_VARIABLE]).create("demo", list(Scope), clusters=None)
    _await_start(lambda: f":{port}\n" in server.last_words(), lambda: server.running, log)
    say(f"The console and the HTTP API are at http://127.0.0.1:{port}/. Sign in with this token:")
    click.echo(f"\n    {token}\n")


def _invite(stage: Stage, directory: Path, url: str, flower_url: str) -> None:
    say(f"Flower is at {flower_url}/tasks. In another terminal:")
    commands = [
        f'export PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"',
        f"unset {API_URL_VARIABLE}",  # it would come first, and may lead to a real cluster
        f"export {URL_VARIABLE}={shlex.quote(url)}",
        f"export {SITE_VARIABLE}={shlex.quote(str(stage.site_file))}",
        f"cd {shlex.quote(str(directory))}",
        "slurmroll list",
        "slurmroll logs log-jobs",
        "slurmroll plan cluster.yaml",
        "slurmroll rollback --wait",
        stage.way_in(),
    ]
    click.echo("\n" + "".join(f"  {command}\n" for command in commands))
    say("Ctrl-C stops everything and removes that directory.")


@contextmanager
def _until_signalled() -> Iterator[ExitStack]:
    """A signal ends the body quietly, and no further one cuts the cleaning up short."""

    def ignore_signals() -> None:
        for number in _ENDING_SIGNALS:
            signal.signal(number, signal.SIG_IGN)

    def interrupt(*_: object) -> NoReturn:
        ignore_signals()
        raise KeyboardInterrupt

    with ExitStack() as cleanup:
        for number in _ENDING_SIGNALS:
            cleanup.callback(signal.signal, number, signal.signal(number, interrupt))
        try:
            with suppress(KeyboardInterrupt):
                yield cleanup
        finally:
            ignore_signals()
    with suppress(OSError):  # the terminal may have hung up
        click.echo("\nThe demo has stopped, and its files are removed.")


def _free_port(usual: int) -> int:
    try:
        probe = socket.create_server(("127.0.0.1", usual))
    except OSError:
        probe = socket.create_server(("127.0.0.1", 0))
    with probe:
        return int(probe.getsockname()[1])


def _await_start(ready: Callable[[], object], running: Callable[[], bool], log: Path) -> None:
    deadline = time.monotonic() + _START_TIMEOUT
    while not ready():
        if not running() or time.monotonic() > deadline:
            last_words = log.read_text(errors="replace")[-2000:]
            raise Fault("demo_failed", f"{log.stem} did not start:\n{last_words}")
        time.sleep(0.05)
