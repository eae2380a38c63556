"""The end of `cluster_in` that runs inside the lab."""

import pickle
import sys
from operator import attrgetter

from slurmroll.cluster.real import RealCluster
from slurmroll.errors import SlurmrollError
from slurmroll.site.model import Site


def serve(requests, replies):
    cluster = RealCluster(Site.model_validate(pickle.load(requests)))
    while requests.peek(1):
        path, args, kwargs = pickle.load(requests)
        try:
            reply = True, attrgetter(path)(cluster)(*args, **kwargs)
        except SlurmrollError as error:
            reply = False, error
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    serve(sys.stdin.buffer, sys.stdout.buffer)
