import logging
import socket
import sys

import pytest

from slurmroll import aws
from slurmroll.aws import identity
from slurmroll.errors import Fault, PassingFault
from slurmroll.site.model import Site

ARN = "arn:aws:secretsmanager:us-east-1:123456789012:secret:db-AbCdEf"


def test_a_secret_is_read_in_its_own_region_and_never_logged(moto, site, caplog):
    arn = moto.secret("hunter2")
    (site.parallelcluster.etc_dir / "cfnconfig").write_text("cfn_region=eu-west-1\n")

    with caplog.at_level(logging.DEBUG):
        assert aws.secret(site, arn) == "hunter2"

    assert "hunter2" not in caplog.text


def test_a_missing_secret_is_a_lasting_fault_with_the_cause(moto, site):
    with pytest.raises(Fault, match=f"{ARN}: ResourceNotFoundException") as raised:
        aws.secret(site, ARN)
    assert not isinstance(raised.value, PassingFault)


def test_a_password_in_place_of_the_arn_is_not_repeated(site):
    with pytest.raises(Fault, match="ARN") as raised:
        aws.secret(site, "hunter2")
    assert "hunter2" not in str(raised.value)


def test_an_endpoint_that_does_not_answer_may_pass(moto, site, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with monkeypatch.context() as patch, pytest.raises(PassingFault, match="Could not connect"):
            patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
            aws.secret(site, ARN)


def test_without_boto3_the_fault_says_what_to_install(site, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(Fault, match=r"pip install 'slurmroll\[aws\]'"):
        aws.secret(site, ARN)


def test_the_head_node_is_known_from_local_files(site, tmp_path, monkeypatch):
    tag, cloud_init = tmp_path / "tag", tmp_path / "instance-id"
    monkeypatch.setattr(identity, "INSTANCE_ID_FILES", (tag, cloud_init))
    with pytest.raises(Fault, match=r"set aws\.instance_id"):
        identity.instance_id(site)
    tag.write_text("Not Specified\n")
    cloud_init.write_text("i-0abc\n")
    (tmp_path / "cfnconfig").write_text("stack_name=my-stack\ncfn_region=eu-west-1\n")

    def known(site):
        return identity.instance_id(site), identity.region(site), identity.stack_name(site)

    assert known(site) == ("i-0abc", "eu-west-1", "my-stack")
    told = {"instance_id": "i-1", "region": "r", "stack_name": "s"}
    assert known(Site(**site.model_dump() | {"aws": told})) == ("i-1", "r", "s")
