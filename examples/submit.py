"""Submit with the Python client, and follow the steps.

    python submit.py CLUSTER CONFIG ID

It goes through the API if SLURMROLL_API_URL and SLURMROLL_API_TOKEN are set, and otherwise to
SLURMROLL_REDIS_URL. The same ID again is the same update, so it is safe to run twice.
"""

import sys

import slurmroll

cluster, config, update_id = sys.argv[1:]

client = slurmroll.Client()
client.submit(config, cluster=cluster, id=update_id, reason="an example")

told = set()
for status in client.watch(update_id):
    for step in status.steps:
        if step.finished_at and step.name not in told:
            told.add(step.name)
            print(f"{step.name} {step.state}: {step.detail}")

print(status.state, status.outcome)
if status.state != "succeeded":
    sys.exit("\n".join([status.error.message, *status.next_commands]))
