"""`python -m slurmroll_apps` is the `slurmroll` command."""

import sys

from slurmroll_apps.cli import main

sys.exit(main())
