"""AWS for tests: a moto server on loopback, in this process or inside a lab."""

import os
import pickle
import subprocess
import sys
import urllib.request
import uuid
from contextlib import contextmanager
from functools import cache, partial
from unittest import mock

import pytest

REGION = "us-east-1"
ZONE = f"{REGION}a"
BUCKET = "slurmroll-tests"


class Moto:
    """`call(service, operation, arguments)` makes one boto3 call within reach of the server."""

    def __init__(self, env, call):
        self.env = env
        self._call = call

    def client(self, service):
        """Has the operations of boto3's client, but no waiters or paginators."""
        return _Client(partial(self._call, service))

    def secret(self, value):
        secrets = self.client("secretsmanager")
        return secrets.create_secret(Name=uuid.uuid4().hex, SecretString=value)["ARN"]

    def upload(self, text, key="settings.conf"):
        """The same key again replaces the content behind the same URL."""
        self.client("s3").create_bucket(Bucket=BUCKET)
        self.client("s3").put_object(Bucket=BUCKET, Key=key, Body=text)
        return f"s3://{BUCKET}/{key}"

    def instance(self):
        started = self.client("ec2").run_instances(
            ImageId="ami-12345678", MinCount=1, MaxCount=1, Placement={"AvailabilityZone": ZONE}
        )
        return started["Instances"][0]["InstanceId"]

    def volume(self, zone=ZONE):
        return self.client("ec2").create_volume(Size=1, AvailabilityZone=zone)["VolumeId"]


class _Client:
    def __init__(self, call):
        self._call = call

    def __getattr__(self, operation):
        return lambda **arguments: self._call(operation, arguments)


@contextmanager
def running_moto():
    """An empty AWS, which this process and those that it starts use meanwhile."""
    env = _server()
    reset = urllib.request.Request(f"{env['AWS_ENDPOINT_URL']}/moto-api/reset", method="POST")
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(reset, timeout=30).close()
    with mock.patch.dict(os.environ, env):
        yield Moto(env, _call)


@pytest.fixture
def moto():
    with running_moto() as server:
        yield server


@contextmanager
def moto_in(lab):
    """The same on a lab's loopback. Enter it before starting the worker, which inherits `env`."""
    process = lab.spawn(
        [sys.executable, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    requests, replies = process.popen.stdin, process.popen.stdout

    def call(*message):
        pickle.dump(message, requests)
        requests.flush()
        returned, value = pickle.load(replies)
        if not returned:
            raise value
        return value

    try:
        env = pickle.load(replies)
        with mock.patch.dict(os.environ, env):
            yield Moto(env, call)
    finally:
        process.kill()
        process.popen.communicate(timeout=30)


@cache
def _server():
    """Started once, since loading moto's services takes seconds."""
    import logging

    # Loading its catalogue of images would add seconds to the first EC2 call.
    os.environ["MOTO_EC2_LOAD_DEFAULT_AMIS"] = "false"
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": REGION,
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }


@cache
def _client(service):
    import boto3

    return boto3.client(service, endpoint_url=_server()["AWS_ENDPOINT_URL"])


def _call(service, operation, arguments):
    return getattr(_client(service), operation)(**arguments)


def _serve_inside_lab():
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    os.environ.update(reply := _server())
    while True:
        pickle.dump(reply, replies)
        replies.flush()
        message = pickle.load(sys.stdin.buffer)
        try:
            reply = True, _call(*message)
        except Exception as error:
            reply = False, error


if __name__ == "__main__":
    _serve_inside_lab()
