"""Past a limit the refusal is quick: it comes within a cap on memory and processor time."""

import json
import resource
import subprocess

import pytest

from tests.cli.running import COMMAND, environment
from tests.dialects.directories import SLURM_CONF, etc, rendered
from tests.dialects.inventories import HOSTS, inventory

MILLION = "a[1-1000]b[1-1000]"
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


def conf(lines, **others):
    return lambda folder: etc(folder, {"slurm.conf": SLURM_CONF + lines()} | others)


def repeated(line, times):
    return lambda: "".join(line.format(n=n) + "\n" for n in range(times))


CASES = {
    "range": (conf(lambda: "NodeName=x[1-99999999]"), "65,536"),
    "product": (conf(lambda: "NodeName=" + "x[1-999]" * 20), "1,000,000"),
    "long names": (conf(lambda: f"NodeName={'x' * 10**6}[1-65536]"), "255 characters"),
    "brackets": (conf(lambda: "NodeName=x" + "[1]" * 10**6), "255 characters"),
    "partitions": (conf(repeated(f"PartitionName=p{{n}} Nodes=p{{n}}{MILLION}", 999)), "5,000,000"),
    "node sets": (conf(repeated(f"NodeSet=s{{n}} Nodes={MILLION}", 999)), "5,000,000"),
    "addresses": (conf(repeated(f"NodeName=x{{n}} NodeAddr={MILLION}", 999)), "5,000,000"),
    "defaults": (conf(repeated("NodeName=DEFAULT k{n}=1\nNodeName=x{n}", 50_000)), "100 keys"),
    "keys": (conf(lambda: "a=b " * 3 * 10**6), "lines and keys"),
    "errors": (conf(lambda: "word\n" * 900_000), "200 errors"),
    "loop": (conf(lambda: "Include slurm.conf\n" * 9), "includes itself"),
    "includes": (conf(lambda: "Include a\n" * 20_000, a=""), "10,000 includes"),
    "included text": (conf(lambda: "Include a\n" * 9_000, a="#" * 10**6), "32 MiB"),
    "directory": (conf(lambda: "#" * 2**24), "16 MiB"),
    "hosts": (lambda to: inventory(to, files={"hosts": f"{HOSTS}x[1:9999]y[1:9999]"}), "100,000"),
    "aliases": (lambda to: inventory(to, ALIASES), "aliases expanded"),
    "nesting": (lambda to: inventory(to, "a: " + "[" * 900 + "]" * 900), "40 levels"),
    "inventory": (lambda to: inventory(to, "#" * 2**24), "16 MiB"),
}


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


@pytest.mark.long
@pytest.mark.parametrize("case", CASES)
def test_input_past_a_limit_is_refused_with_that_limit(tmp_path, case):
    make, words = CASES[case]
    command = [*COMMAND, "validate", make(tmp_path), "--json"]

    done = subprocess.run(command, env=environment(), preexec_fn=cap, capture_output=True)

    assert done.returncode == 2, done.stderr[-2000:]
    assert any(words in finding["message"] for finding in json.loads(done.stdout)["findings"])


@pytest.mark.long
def test_a_large_site_is_within_the_limits(tmp_path):
    nodes = repeated("NodeName=x{n} NodeAddr=x{n}-ib CPUs=8 RealMemory=9 Feature=all,f{n}", 50_000)
    sets = repeated("NodeSet=s{n} Feature=f{n}\nPartitionName=q{n} Nodes=s{n}", 2000)
    everywhere = repeated("PartitionName=p{n} Nodes=ALL", 500)

    revision = rendered(conf(lambda: nodes() + sets() + everywhere())(tmp_path))

    assert revision.hosts.compute == "n[1-4],x[0-49999]"
