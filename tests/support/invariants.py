"""What must hold after any history of updates and faults on the simulator."""


def assert_healthy(engine, *, may_lose=()):
    sim, journal = engine.sim, engine.head.journal
    assert sim.clustermgtd.status().state == "running"
    assert sim.mapping_is_current()
    assert sim.worst_heartbeat_age() < 300
    assert sim.slurm.ping() and sim.slurm.live_config().matches_disk
    assert {lost.id for lost in sim.lost_jobs()} <= set(may_lose), sim.lost_jobs()
    assert not sim.slurm.reservations()
    assert {partition.state for partition in sim.slurm.partitions().values()} == {"UP"}
    assert not any("drain" in node.flags for node in sim.slurm.nodes().values())
    assert not (journal.attempt_ids() or journal.window() or journal.rollout_ids())
