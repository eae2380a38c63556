"""The least that a Celery chain can cost: each task writes its result to Redis, and no more."""

import sys
from pathlib import Path

import redis

from benchmarks.engine.probe import fourth_step
from slurmroll import broker

directory, url = sys.argv[1:]
app, results = broker.create_app(url, "bare"), redis.Redis.from_url(url)
app.conf.worker_send_task_events = False


@app.task(name="step")
def step(number):
    if number == 3:
        fourth_step(Path(directory))
    results.rpush(f"bare:{number}", "")


app.Worker(concurrency=2, without_mingle=True, without_gossip=True, quiet=True).start()
