"""Our readers of host lists and slurm.conf agree with Slurm's, on seeded random input."""

import random
import re
from contextlib import suppress

import pytest

from slurmroll.errors import Refused
from slurmroll.slurm import conf, hostlist
from tests.support.lab import cluster_config, cluster_in, eventually, queue, read_text, running_lab

PREFIXES = ["n", "cpu-", "r1n", "q-st-c5-", "a_b.", "x0y"]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    config = cluster_config(queue(static=0))
    with running_lab(tmp_path_factory, config, clustermgtd=False) as lab:
        yield lab


def slurm_expands(lab, host_list):
    return lab.run("scontrol", "show", "hostnames", host_list).split()


def random_ranges(rng):
    ranges = []
    for _ in range(rng.randint(1, 3)):
        low = rng.choice([0, 1, 8, 98, rng.randint(0, 1200)])
        first = str(low).zfill(rng.choice([1, 1, 2, 4]))
        last = str(low + rng.randint(0, 4)).zfill(len(first))
        ranges.append(rng.choice([first, f"{first}-{last}"]))
    return f"[{','.join(ranges)}]"


def random_item(rng):
    prefix = rng.choice(PREFIXES)
    numbers = [random_ranges(rng), f"{random_ranges(rng)}p{random_ranges(rng)}", "007", "x"]
    return prefix + rng.choice(numbers)


@pytest.mark.parametrize("seed", range(30))
def test_host_lists_expand_and_fold_as_in_slurm(lab, seed):
    rng = random.Random(seed)
    written = ",".join(random_item(rng) for _ in range(6))
    hosts = hostlist.expand(written)

    assert sorted(hosts) == sorted(slurm_expands(lab, written))
    some = {host for host in hosts if rng.random() < 0.8}
    assert sorted(slurm_expands(lab, hostlist.fold(some))) == sorted(some)


def random_line(rng, *pairs):
    def written(key, value):
        key = rng.choice([key, key.lower(), key.upper()])
        return key + rng.choice(["=", "=", " = "]) + rng.choice([f"{value}", f'"{value}"'])

    gap = rng.choice([" ", "\t", "  \\\n  "])
    line = gap.join(written(key, value) for key, value in pairs)
    return rng.choice(["", "  "]) + line + rng.choice(["", " # CPUs=99", "\r", "\n"])


def random_configuration(rng, group):
    lines, nodes = [], []
    for index in range(4):
        if rng.random() < 0.4:
            default = rng.choice([("CPUs", rng.randint(1, 9)), ("Feature", f"{group}f0")])
            lines.append(random_line(rng, ("NodeName", "DEFAULT"), default))
        nodes.append(f"{group}g{index}n[{rng.choice(['1-3', '08-11', '2,5'])}]")
        options = [("Feature", f"{group}f{rng.randint(0, 1)},all"), ("Procs", 12), ("Weight", 3)]
        extras = rng.sample(options, rng.randint(0, 2))
        lines.append(random_line(rng, ("NodeName", nodes[-1]), ("State", "CLOUD"), *extras))
    members = rng.choice([("Feature", f"{group}f0"), ("Nodes", nodes[0])])
    lines.append(random_line(rng, ("NodeSet", f"{group}set"), members))
    for index in range(3):
        if rng.random() < 0.4:
            state = ("State", rng.choice(["UP", "down", "DRAIN"]))
            lines.append(random_line(rng, ("PartitionName", "DEFAULT"), state))
        listed = rng.choice(["ALL", f"{group}set,{nodes[1]}", ",".join(nodes[2:]), nodes[3]])
        lines.append(random_line(rng, ("PartitionName", f"{group}p{index}"), ("Nodes", listed)))
    return "\n".join(lines) + "\n"


def test_nodes_and_partitions_are_read_as_the_controller_reads_them(lab):
    etc = lab.site.slurm.etc_dir
    (etc / "lab").mkdir()
    for seed in range(40):
        (etc / f"lab/{seed}.conf").write_text(random_configuration(random.Random(seed), f"s{seed}"))
    cluster = cluster_in(lab)
    relative = "" if cluster.slurm.installed_version() == (22, 5) else "lab/"
    (etc / "lab/all.conf").write_text("".join(f"Include {relative}{n}.conf\n" for n in range(40)))
    with lab.site.slurm.conf.open("a") as file:
        file.write("include %c/all.conf\n")
    cluster.slurmctld.stop()
    cluster.slurmctld.start()
    eventually(cluster.slurm.ping)

    ours = conf.load(str(lab.site.slurm.conf), read_text)

    assert {name: spec.cpus for name, spec in ours.nodes.items()} == {
        name: node.cpus for name, node in cluster.slurm.nodes().items()
    }
    assert {name: (spec.state, spec.nodes) for name, spec in ours.partitions.items()} == {
        name: (partition.state, set(hostlist.expand(partition.nodes)))
        for name, partition in cluster.slurm.partitions().items()
    }


@pytest.mark.parametrize(
    "line",
    [
        *(
            "NodeName=n CPUs=1 Weight=",
            "KillWait = 5",
            "KillWait+=5",
            'MailDomain="a b"',
            "MailDomain=",
        ),
        *(
            "MailDomain=a\\#b",
            "MailDomain=a\u00a0b",
            'MailDomain="a',
            "NodeName=n \\\nCPUs=5",
        ),
        *(
            "KillWait",
            "KillWait=5 loose",
            "=5",
            'MailDomain="a b"c',
            'MailDomain=""',
            "\u00a0KillWait=5",
        ),
    ],
)
def test_a_line_is_well_formed_just_when_slurm_thinks_so(lab, tmp_path, line):
    path = tmp_path / "slurm.conf"
    path.write_text(f"ClusterName=lab\nSlurmctldHost=head\n{line}\n")
    try:
        we_accept = bool(conf.load(str(path), read_text))
    except Refused:
        we_accept = False

    verdict = lab.run("sh", "-c", f"SLURM_CONF={path} scontrol show hostnames yes || echo no")

    assert verdict == ("yes\n" if we_accept else "no\n")


def slurm_says(lab, tmp_path, script, texts):
    """What the script prints for each text, which is in the file $1."""
    for number, text in enumerate(texts):
        (tmp_path / f"{number:04}.in").write_bytes(text.encode())
    loop = f'for file in "$0"/*.in; do set -- "$file"; ({script}) >"$1.out" 2>&1; done; true'
    lab.run("sh", "-c", loop, tmp_path, timeout=200)
    return [path.read_bytes().decode() for path in sorted(tmp_path.glob("*.out"))]


def noise(rng, pieces, longest):
    return "".join(rng.choices(pieces, k=rng.randint(1, longest)))


@pytest.mark.long
def test_a_damaged_host_list_is_refused_or_read_as_slurm_reads_it(lab, tmp_path):
    rng, texts = random.Random(1), []
    for _ in range(600):
        text = ",".join(random_item(rng) for _ in range(rng.randint(1, 2)))
        at = rng.randrange(len(text) + 1)
        texts.append(text[:at] + noise(rng, "[],- 0a.", 2) + text[at + rng.randint(0, 1) :])

    answers = slurm_says(lab, tmp_path, 'scontrol show hostnames -- "$(cat "$1")"', texts)

    differences, compared = [], 0
    for text, answer in zip(texts, answers, strict=True):
        with suppress(hostlist.HostlistError):
            ours = hostlist.expand(text)
            # What Slurm refuses, the rehearsal refuses too.
            if "Invalid hostlist" not in answer:
                compared += 1
                if sorted(ours) != sorted(answer.split()) or len(ours) != hostlist.count(text):
                    differences.append((text, ours[:4], answer[:80]))
    assert not differences
    assert compared > 200


@pytest.mark.long
def test_a_random_value_is_refused_or_read_just_as_slurm_does(lab, tmp_path):
    pieces = ["x", "y", " ", "\t", '"', '"', "'", "#", "\\", "\\\n", "=", ",", "\r", "é", "\u00a0"]
    rng, top = random.Random(1), "ClusterName=lab\nSlurmctldHost=head\nKillWait="
    texts = [f"{top}{noise(rng, pieces, 6)}\n" for _ in range(600)]

    # Slurm quotes a value that is no number.
    answers = slurm_says(lab, tmp_path, 'SLURM_CONF="$1" scontrol show hostnames n', texts)

    differences, compared = [], 0
    for text, answer in zip(texts, answers, strict=True):
        quoted = re.search(r'KillWait value "(.*?)" is not a valid number', answer)
        try:
            ours = conf.load("slurm.conf", lambda _, text=text: text).settings["killwait"]
        except Refused:
            if "error" not in answer:
                differences.append((text[len(top) :], None, answer))
            continue
        compared += 1
        if ours.strip() and not (quoted and quoted[1] == ours):
            differences.append((text[len(top) :], ours, answer[:200]))
    assert not differences
    assert compared > 200
