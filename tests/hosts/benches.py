"""What the tests of `Hosts` need besides the interface, on the lab and on the simulator."""

from slurmroll import revision
from slurmroll.cluster.hosts import Visit
from slurmroll.simulator import create_head_node, site_in
from tests.cluster.benches import Bench
from tests.support.lab import cluster_config, cluster_in
from tests.support.stack import inputs_of

OTHERS = ["n1", "n2", "backup"]


class HostsBench(Bench):
    pause = 0.05

    @property
    def hosts(self):
        return self.cluster.hosts

    def roster(self, **addresses):
        everyone = ",".join([self.head, *OTHERS])
        return revision.Hosts(controllers=(self.head,), everyone=everyone, addresses=addresses)

    def visit(self, host, *acts, address=None, known=(), **looks):
        roster = self.roster(**({host: address} if address else {}))
        return self.hosts.visit(roster, {host: Visit(acts, **looks)}, known)[host]

    def do(self, host, *acts, **looks):
        seen = self.visit(host, *acts, **looks)
        assert (seen.done, seen.fault) == (len(acts), None), seen.fault
        return seen

    def file(self, host, path):
        return self.do(host, files=[path]).files[path]

    def daemon(self, host, name):
        return self.do(host, daemons=[name]).daemons[name]


class RealBench(HostsBench):
    head = "head"

    def __init__(self, lab, **site):
        self.lab = lab
        self.site = lab.site.model_validate(lab.site.model_dump() | site)
        self.cluster = cluster_in(lab, self.site)

    def take_down(self, host):
        self.lab[host].stop()

    def bring_up(self, host):
        self.lab[host].start()

    def take_over(self):
        self.lab.run("scontrol", "takeover")


class SimulatedBench(HostsBench):
    def __init__(self, directory):
        self.site = site_in(directory, distribution="ssh")
        self.head = self.site.parallelcluster.head_hostname
        self.cluster = create_head_node(self.site, inputs_of(cluster_config()))
        self.take_down, self.bring_up = self.hosts.take_down, self.hosts.bring_up

    def take_over(self):
        self.hosts.take_over("backup")
