import socket
import subprocess

import pytest

from slurmroll.cluster.supervisord import SupervisedService
from slurmroll.errors import Fault, PassingFault
from tests.support.lab import eventually, require_lab

CONF = """\
[supervisord]
nodaemon=true
silent=true
[inet_http_server]
port=127.0.0.1:{port}
username=admin
password=s@cret
[rpcinterface:supervisor]
supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface
[program:steady]
command=sleep 60
autostart=false
[program:stubborn]
command=sh -c "trap '' TERM; echo deaf; exec sleep 60"
autostart=false
stopwaitsecs=1
[program:counting]
command=sh -c "echo >>runs; echo run $(wc -l <runs); exec sleep 60"
autostart=false
[program:missing]
command=/no/such/program
autostart=false
"""


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    require_lab()
    directory = tmp_path_factory.mktemp("supervisord")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (directory / "conf").write_text(CONF.format(port=port))
    url = f"http://admin:s%40cret@127.0.0.1:{port}"
    argv = ["supervisord", "-c", "conf", "--childlogdir", directory]
    with subprocess.Popen(argv, cwd=directory) as process:
        eventually((directory / "supervisord.pid").exists)
        yield url
        process.terminate()


def test_a_program_is_started_and_stopped_over_http(url):
    service = SupervisedService("steady", url, 5)

    service.start()
    assert service.status().state == "running"

    service.stop()
    assert service.status().state == "stopped"


def test_the_output_is_that_of_the_latest_run(url):
    service = SupervisedService("counting", url, 5)
    service.start()
    eventually(lambda: service.recent_output() == "run 1")
    service.stop()

    service.start()

    eventually(lambda: "run 2" in service.recent_output())
    assert service.recent_output() == "run 2"


def test_an_optional_program_that_is_unknown_is_stopped_and_cannot_start(url):
    service = SupervisedService("slurmdbd", url, 5, optional=True)

    service.stop()
    assert service.status().state == "stopped"
    with pytest.raises(Fault, match="supervisord has no program slurmdbd"):
        service.start()


def test_a_slow_stop_times_out_and_a_start_waits_for_it(url):
    service = SupervisedService("stubborn", url, 5)
    service.start()
    eventually(lambda: "deaf" in service.recent_output())
    first = service.status()

    with pytest.raises(PassingFault, match="did not stop"):
        SupervisedService("stubborn", url, 0.3).stop()
    assert service.status().state == "stopping"
    service.start()

    assert service.status().state == "running"
    assert service.status().instance != first.instance


@pytest.mark.parametrize(
    ("program", "password", "cause"),
    [
        ("nope", "s%40cret", "no program nope"),
        ("missing", "s%40cret", "NO_FILE"),
        ("steady", "guess", "password"),
    ],
)
def test_what_another_try_cannot_cure_is_a_lasting_fault(url, program, password, cause):
    with pytest.raises(Fault, match=cause) as raised:
        SupervisedService(program, url.replace("s%40cret", password), 5).start()

    assert not isinstance(raised.value, PassingFault)
    assert password not in raised.value.message


def test_an_absent_supervisord_is_a_passing_fault_with_no_output(tmp_path):
    service = SupervisedService("clustermgtd", f"unix://{tmp_path}/none", 1)

    with pytest.raises(PassingFault, match="cannot reach supervisord"):
        service.status()
    assert service.recent_output() == ""
