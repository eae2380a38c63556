"""Ways to make an update fail."""

from tests.support.changes import GROWN, TWO_QUEUES


def fail_the_reconfigure(engine, config=GROWN, **options):
    engine.sim.faults.fail("slurm.reconfigure", passing=False)
    return engine.apply(config, **options)


def block_the_undo(engine, config=TWO_QUEUES, **options):
    """A job finds the new queue just before the update fails."""
    arrived = []

    def arrive(when, name):
        if (when, name) == ("before", "slurm.reconfigure") and not arrived:
            arrived.append(engine.sim.submit_job("extra"))

    engine.sim.set_hook(arrive)
    return fail_the_reconfigure(engine, config, provisioned=True, **options), arrived[0]
