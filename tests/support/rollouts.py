"""Clusters to roll, and a count of their nodes that is independent of the rollout's own."""

from tests.support.changes import with_image
from tests.support.lab import cluster_config, queue


def fleet(make_engine, static, dynamic=0, **site):
    """An engine whose static nodes are q-st-cr-1 and so on."""
    return make_engine(cluster_config(queue(static=static, dynamic=dynamic)), **site)


def add_plain_nodes(engine, nodes, settings="RebootProgram=/sbin/reboot\n"):
    """Not cloud nodes, in the partition `plain`."""
    with engine.site.slurm.conf.open("a") as conf:
        conf.write(f"NodeName={nodes} CPUs=2\nPartitionName=plain Nodes={nodes}\n{settings}")
    engine.sim.admin.stop("slurmctld")
    engine.sim.admin.start("slurmctld")
    engine.run_for(20)


def roll(engine, static, dynamic=0, *, image=1, strategy="DRAIN", **options):
    """Give a `fleet` a new image, and return the update once it is committed."""
    config = with_image(strategy, image=f"ami-{image:017x}", static=static, dynamic=dynamic)
    update = engine.submit(config, provisioned=True, **options)
    status = engine.finish(update)
    assert status.state == "succeeded", status.error
    return update


def unavailable(sim):
    """The nodes that are kept from jobs, or static and without a machine that is up."""
    with sim._keeper.open() as world:
        reserved = set().union(*(booking.nodes for booking in world.nodes.bookings.values()))
        return reserved | {
            name
            for name, node in world.nodes.states.items()
            if not node.takes_jobs or (node.power and "-st-" in name)
        }


class BudgetWatch:
    """`most` is how many nodes were ever unavailable at once, counted around every act."""

    def __init__(self, sim):
        self.most = 0
        self._sim = sim
        sim.set_hook(self.count)

    def count(self, _when, call):
        if call.startswith("slurm."):
            self.most = max(self.most, len(unavailable(self._sim)))


class Verdicts:
    """A site's program that exits as it is told, and notes the nodes that it is run for."""

    def __init__(self, directory):
        directory.mkdir(exist_ok=True)
        self._directory = directory
        script = 'cd "$0"; echo $1 >> calls; echo no GPU on $1; exit $(cat "$1" 2>&- || cat all)'
        self.argv = ("/bin/sh", "-c", script, str(directory))
        (directory / "calls").touch()
        self.exit_with(0)

    def exit_with(self, status, node="all"):
        (self._directory / node).write_text(str(status))

    def calls(self):
        return (self._directory / "calls").read_text().split()
