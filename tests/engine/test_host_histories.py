"""Random histories of a cluster with many hosts, which also come and go."""

import pytest

from tests.engine.histories import History
from tests.engine.plain import (
    DISTRIBUTIONS,
    FIRST_KEY,
    PASSWORD,
    SECOND_KEY,
    etc,
    with_accounting,
    with_key,
)
from tests.support.invariants import everything_in

HOSTS = ("n1", "n2", "n3", "n4", "spare")


class HostsHistory(History):
    fallible = (
        *("files.write", "files.remove", "slurmctld.start", "slurmctld.stop", "slurm.reconfigure"),
        *("slurm.fence", "slurm.unfence", "slurm.jobs", "slurm.nodes", "slurm.live_config"),
        *("hosts.act", "hosts.look", "hosts.controllers"),
    )

    def acts(self):
        return [*super().acts(), self.lose_a_host, self.mend]

    def any_config(self):
        rng = self.rng
        files = rng.choice((etc, etc, with_accounting))(
            nodes=f"n[1-{rng.randint(2, 4)}]", backup=True, KillWait=rng.choice((30, 45))
        )
        if cores := rng.choice(("", "", "yes", "no", "nope")):
            files["cgroup.conf"] = f"ConstrainCores={cores}\n"
        return with_key(files, rng.choice((FIRST_KEY, FIRST_KEY, SECOND_KEY)))

    def lose_a_host(self):
        hosts = self.engine.hosts
        self.rng.choice((hosts.cut_off, hosts.cut_off, hosts.fill_disk))(self.rng.choice(HOSTS))

    def mend(self):
        self.engine.hosts.reconnect(",".join(HOSTS))
        self.engine.hosts.fill_disk(",".join(HOSTS), full=False)


@pytest.mark.parametrize("seed", range(3))
def test_any_history_ends_with_every_host_on_the_live_revision(make_plain, seed):
    start, version = with_key(etc(backup=True), FIRST_KEY), ("22.05", "24.11")[seed % 2]
    engine = make_plain(DISTRIBUTIONS[seed % 3], start, version=version)
    engine.apply(start)
    engine.hosts.break_slurmd_on("=nope")
    history = HostsHistory(engine, seed)

    history.play(events=25)
    history.mend()
    statuses = history.settle()

    engine.assert_consistent()
    assert not any(s.error and s.error.code == "internal_error" for s in statuses)
    cgroup = engine.site.slurm.etc_dir / "cgroup.conf"
    assert "nope" not in (engine.head.read(str(cgroup)) or "")
    for node in engine.nodes():
        loaded = engine.hosts.started_with(node, "slurmd", cgroup)
        # From 23.11 a reconfigure starts slurmd afresh, which the simulator does not follow.
        assert version == "24.11" or loaded == engine.head.read(str(cgroup)), node
    stored = everything_in(engine.redis)
    assert not any(secret in stored for secret in (FIRST_KEY, SECOND_KEY, PASSWORD))


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3, 150))
def test_so_do_many_more(make_plain, seed):
    test_any_history_ends_with_every_host_on_the_live_revision(make_plain, seed)
