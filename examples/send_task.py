"""Submit with Celery alone, from a service that does not install slurmroll.

    CELERY_BROKER_URL=redis://:PASSWORD@HOST:6379/0 python send_task.py CLUSTER CONFIG ID

A socket is redis+socket:///PATH. With rediss://, Celery checks no certificate unless the URL
ends in ?ssl_cert_reqs=required&ssl_ca_certs=FILE.

A message can be lost before the worker records it. The same ID again is the same update, so
send it again until `slurmroll status ID` or the API knows it.
"""

import os
import sys
from pathlib import Path

from celery import Celery

cluster, config, update_id = sys.argv[1:]

request = {"cluster": cluster, "id": update_id, "config": Path(config).read_text("utf-8-sig")}
app = Celery(broker=os.environ["CELERY_BROKER_URL"])
task = app.send_task("slurmroll.submit", kwargs=request, queue=f"slurmroll.{cluster}")
print(task.id)
