"""From hosts that have only their packages to a cluster that runs jobs."""

import stat

from tests.hosts.administrator import KEY_FILE, administrator_of
from tests.lab import looking


def test_a_directory_brings_a_cluster_up_and_then_changes_it(make_hosts):
    lab = make_hosts(["n1", "n2"])
    with administrator_of(lab, "directory", ["n1", "n2"]) as admin:
        job = admin.deploy()
        daemons = admin.daemons()
        assert daemons.keys() == {
            *(("munge", host) for host in ("head", "n1", "n2")),
            *(("slurmctld", "head"), ("slurmd", "n1"), ("slurmd", "n2")),
        }
        key = lab["n2"].inside(KEY_FILE)
        assert (key.owner(), stat.S_IMODE(key.stat().st_mode) & 0o077) == ("munge", 0)

        admin.layout.settings["MinJobAge"] = 77
        admin.apply()

        assert looking.setting(lab, "MinJobAge") == "77 sec"
        assert admin.daemons() == daemons
        admin.check(job)
        admin.apply("unchanged")
