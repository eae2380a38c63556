"""A password that was commented out is a password still."""

import pytest

from slurmroll.revision import Document
from slurmroll.updates.configs import holds_password


@pytest.mark.parametrize(
    ("line", "holds"),
    [
        ("  # - JobCompPass: correct-horse", True),
        ("Region: x  # was ldap_default_authtok: correct-horse", True),
        ("# HttpProxyAddress: http://me:correct-horse@proxy.example", True),
        ("# The password: see Secrets Manager, at https://wiki.example/db", False),
        ("# ldap_default_authtok: arn:aws:secretsmanager:x", False),
    ],
)
def test_a_comment_is_searched_for_all_but_prose(line, holds):
    assert holds_password(Document(name="cluster.yaml", text=f"{line}\n")) is holds
