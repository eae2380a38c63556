"""What must hold after any history of updates and faults on the simulator."""


def assert_healthy(engine, *, may_lose=(), fleet_runs=True):
    sim, journal = engine.sim, engine.head.journal
    assert sim.clustermgtd.status().state == "running"
    assert sim.mapping_is_current()
    assert sim.worst_heartbeat_age() < 300
    assert sim.slurm.ping() and sim.slurm.live_config().matches_disk
    assert {lost.id for lost in sim.lost_jobs()} <= set(may_lose), sim.lost_jobs()
    assert not sim.slurm.reservations()
    states = {partition.state for partition in sim.slurm.partitions().values()}
    assert states == {"UP" if fleet_runs else "INACTIVE"}
    assert not any("drain" in node.flags for node in sim.slurm.nodes().values())
    assert not (journal.attempt_ids() or journal.window() or journal.rollout_ids())


def contents_of(redis):
    """Each key's type and value."""
    readers = {
        "string": redis.get,
        "hash": redis.hgetall,
        "list": lambda key: redis.lrange(key, 0, -1),
        "set": lambda key: sorted(redis.smembers(key)),
        "zset": lambda key: redis.zrange(key, 0, -1, withscores=True),
        "stream": redis.xrange,
    }
    kinds = {key: redis.type(key) for key in redis.scan_iter()}
    return {key: (kind, readers[kind](key)) for key, kind in kinds.items() if kind != "none"}


def everything_in(redis):
    return repr(contents_of(redis))
