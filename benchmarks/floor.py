"""What Slurm itself needs: a bare stop, start, reconfigure and one query.

It runs inside the lab, once for each line of standard input.
"""

import subprocess
import sys
import time
from pathlib import Path

from slurmroll.cluster.real import RealCluster
from slurmroll.site.load import load_site


def succeeds(*argv):
    return subprocess.run(argv, capture_output=True).returncode == 0


def main():
    # The same calls to supervisord as an update makes, so that neither pays for supervisorctl.
    controller = RealCluster(load_site(Path(sys.argv[1]))).slurmctld
    for _ in sys.stdin:
        controller.stop()
        controller.start()
        while not succeeds("scontrol", "ping"):
            time.sleep(0.002)
        assert succeeds("scontrol", "reconfigure") and succeeds("sinfo", "--noheader")
        print(flush=True)


if __name__ == "__main__":
    main()
