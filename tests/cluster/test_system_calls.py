import os

from slurmroll.cluster.commands import Runner


def test_programs_run_in_a_python_without_memfd_create(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)

    result = Runner(60).run(["sh", "-c", "cat; readlink /dev/fd/0"], stdin=b"given\n")

    assert result.stdout == "given\n/memfd:slurmroll (deleted)\n"
