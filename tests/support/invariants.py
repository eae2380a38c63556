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


def everything_in(redis):
    """Every key and value, as one text."""
    readers = {
        "string": redis.get,
        "hash": redis.hgetall,
        "list": lambda key: redis.lrange(key, 0, -1),
        "set": redis.smembers,
        "zset": lambda key: redis.zrange(key, 0, -1),
        "stream": redis.xrange,
        "none": str,
    }
    return repr({key: readers[redis.type(key)](key) for key in redis.scan_iter()})
