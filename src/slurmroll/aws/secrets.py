"""Secrets Manager."""

import re

from slurmroll.aws.session import calling
from slurmroll.errors import Fault
from slurmroll.site.model import Site

_ARN = re.compile(r"arn:[a-z-]+:secretsmanager:([a-z0-9-]+):\d+:secret:[\w/+=.@!-]+")


def secret(site: Site, arn: str) -> str:
    """The secret's plain string."""
    if not (match := _ARN.fullmatch(arn)):
        # Not shown, since it may be the password itself in the wrong place.
        raise Fault("bad_secret", "a secret must be named by its full Secrets Manager ARN")
    with calling(site, "secretsmanager", f"read the secret {arn}", match[1]) as client:
        value: str | None = client.get_secret_value(SecretId=arn).get("SecretString")
    if not value:
        raise Fault("bad_secret", f"the secret {arn} holds no text; store it as a plain string")
    return value
