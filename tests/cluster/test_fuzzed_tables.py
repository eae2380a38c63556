"""Seeded fstab and exports files, as administrators write them. findmnt is fstab's judge."""

import random
import re

import pytest

from slurmroll.cluster.real import RealCluster
from slurmroll.revision import Mount
from slurmroll.simulator import site_in
from tests.cluster.stand_ins import StandIns

AWKWARD = [*" \t\n\r#\"'\\$`;*(),=é\x0b\x0c\xa0\u2028", "\\040", "\\\n", "\n/etc *(rw)", "a", "b"]
SPELLINGS = ["/d{}", "/d{}/", "/\\144{}", "/d{}//", "//d{}", "/./d{}"]
COMMENTS = ["", "  ", "# /d0 /d0 a", "\t#x /d1 nfs", "# caf\udce9", "# was continued \\"]
NETWORK = "192.0.2.0/24"


@pytest.fixture
def site(tmp_path):
    return site_in(tmp_path, storage={"export_networks": [NETWORK]})


def awkward(chance):
    return "/x" + "".join(chance.choices(AWKWARD, k=chance.randint(1, 6))) + "y"


def table(chance, entry):
    """The entries of /d0 to /d2, each after a comment."""
    parts = []
    for number in range(3):
        directory = chance.choice(SPELLINGS).format(number)
        line = chance.choice(["", " ", "\t"]) + entry(directory, chance.choice([" ", "\t", " \t "]))
        parts += [chance.choice(COMMENTS) + "\n", line + chance.choice(["\n", "\r\n", " \n"])]
    return parts


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(errors="surrogateescape"))


def read(path):
    return path.read_bytes().decode(errors="surrogateescape")


@pytest.mark.parametrize("seed", range(40))
def test_fstab_gains_and_loses_one_entry_and_nothing_else(site, seed):
    chance, mounts = random.Random(seed), RealCluster(site).mounts
    parts = table(chance, lambda name, gap: gap.join(["h:/e", name, "nfs", "defaults", "0", "0"]))
    write(site.fstab, "".join(parts).removesuffix(chance.choice(["", "\n"])))
    theirs = mounts.persisted()
    assert theirs.keys() == {"/d0", "/d1", "/d2"}
    ours = Mount(source=f"h:{awkward(chance)}", directory=awkward(chance), fstype="nfs")

    mounts.persist(ours)
    mounts.persist(ours)
    assert mounts.persisted() == theirs | {ours.directory: ours}

    mounts.forget(ours.directory)
    mounts.forget("/d1")
    assert read(site.fstab) == "".join(parts[:3] + parts[4:])


def as_exportfs_reads(text):
    """{directory: clients}. A backslash joins two lines, unless it is in a comment."""
    joined = re.sub(r"#[^\n]*|\\\n", " ", text).replace('"', "")
    entries = filter(None, (re.findall(r"[^ \t\r]+", line) for line in joined.split("\n")))
    return {
        re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), directory): clients
        for directory, *clients in entries
    }


@pytest.mark.parametrize("seed", range(40))
def test_exports_gains_and_loses_one_entry_and_nothing_else(site, tmp_path, monkeypatch, seed):
    chance, path, stand_ins = random.Random(seed), site.storage.exports, StandIns(tmp_path / "bin")
    # It lists our lines as they are written: only the editing is in question here.
    stand_ins.add("exportfs", f"grep -a '^/x' {path} || true")
    monkeypatch.setenv("PATH", stand_ins.env["PATH"])
    mounts = RealCluster(site).mounts

    def entry(name, gap):
        name = chance.choice([name, f'"{name}"'])
        rest = chance.choice(["", " \\\n  b(ro)", " # why", " # why \\"])
        return f"{name}{gap}a(rw){rest}"

    parts = table(chance, entry)
    parts.append(chance.choice(["", "/last c(ro)", "/last c(ro) \\\n", "/last c(ro) \\", "# end"]))
    write(path, "".join(parts))
    theirs, ours = as_exportfs_reads("".join(parts) + "\n"), awkward(chance)

    mounts.export(ours)
    mounts.export(ours)
    assert as_exportfs_reads(read(path)) == theirs | {ours: [f"{NETWORK}(rw,sync,no_root_squash)"]}

    mounts.unexport(ours)
    mounts.unexport("/d1")
    assert read(path).rstrip("\n") == "".join(parts[:3] + parts[4:]).rstrip("\n")
