"""Clients with short timeouts, whose errors become faults."""

import logging
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from slurmroll.aws import identity
from slurmroll.errors import Fault, PassingFault
from slurmroll.site.model import Site

NOT_FOUND = "aws_not_found"

_PASSING = re.compile(r"Throttl|RequestLimitExceeded|TooManyRequests|SlowDown|Timeout|Incorrect")
# CloudFormation has no code of its own for what does not exist.
_MISSING = re.compile(r"NotFound|NoSuch|^ValidationError: .*does not exist")


@contextmanager
def calling(site: Site, service: str, purpose: str, region: str | None = None) -> Iterator[Any]:
    """A client of `service`. `purpose` completes "cannot ..." in the fault."""
    try:
        import boto3
        from botocore import exceptions
        from botocore.config import Config
    except ImportError:
        message = f"cannot {purpose} without boto3: pip install 'slurmroll[aws]'"
        raise Fault("aws_missing", message) from None

    # At DEBUG, botocore logs whole responses, and so the values of secrets.
    logging.getLogger("botocore").setLevel(logging.WARNING)
    config = Config(
        connect_timeout=5, read_timeout=15, retries={"mode": "standard", "total_max_attempts": 2}
    )
    session: Any = boto3.Session(region_name=region or identity.region(site))
    try:
        with closing(session.client(service, config=config)) as client:
            yield client
    except exceptions.ClientError as error:
        detail = error.response.get("Error", {})
        code = detail.get("Code", "")
        cause = f"{code}: {detail.get('Message', '')}"
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        kind = PassingFault if status >= 500 or _PASSING.search(code) else Fault
        name = NOT_FOUND if _MISSING.search(cause) else "aws_failed"
        raise kind(name, f"cannot {purpose}: {cause}") from None
    except exceptions.NoRegionError:
        message = f"cannot {purpose}: the region is not known; set aws.region in the site file"
        raise Fault("aws_unconfigured", message) from None
    except (
        exceptions.ConnectionError,
        exceptions.HTTPClientError,
        exceptions.IncompleteReadError,
    ) as error:
        raise PassingFault("aws_unreachable", f"cannot {purpose}: {error}") from None
    except exceptions.BotoCoreError as error:
        raise Fault("aws_failed", f"cannot {purpose}: {error}") from None
