"""Sections that describe a machine: the head node, login nodes, and parts that queues share."""

from typing import Annotated, Any, Literal

from pydantic import Field

from slurmroll.dialects.parallelcluster.schema.base import Count, OneLine, Section, Texts

EVERYWHERE = "0.0.0.0/0"


class Tag(Section):
    required = ("key",)
    key: Annotated[str, Field(max_length=128)] = ""
    value: Annotated[str, Field(max_length=256)] = ""


class Image(Section):
    custom_ami: str | None = None


class Proxy(Section):
    http_proxy_address: OneLine | None = None


class Networking(Section):
    security_groups: Texts = ()
    additional_security_groups: Texts = ()
    proxy: Proxy = Proxy()


class IamPolicy(Section):
    required = ("policy",)
    policy: str = ""


class BucketAccess(Section):
    required = ("bucket_name",)
    bucket_name: str = ""
    key_name: str | None = None
    enable_write_access: bool = False


class Iam(Section):
    instance_role: str | None = None
    instance_profile: str | None = None
    additional_iam_policies: tuple[IamPolicy, ...] = ()
    s3_access: tuple[BucketAccess, ...] = ()


class Script(Section):
    script: str | None = None
    args: Texts = ()


class Action(Script):
    sequence: tuple[Script, ...] = ()


class BootActions(Section):
    on_node_start: Action | None = None
    on_node_configured: Action | None = None


class Actions(BootActions):
    on_node_updated: Action | None = None


class Volume(Section):
    volume_type: Literal["standard", "io1", "io2", "gp2", "gp3", "st1", "sc1"] = "gp3"
    size: Count | None = None
    iops: Count | None = None
    throughput: Count | None = None
    encrypted: bool = True

    @classmethod
    def implied(cls, given: dict[str, Any]) -> dict[str, Any]:
        kind = given.get("VolumeType", "gp3")
        if kind == "gp3":
            return {"Iops": 3000, "Throughput": 125}
        return {"Iops": 100} if kind in ("io1", "io2") else {}


class EphemeralVolume(Section):
    mount_dir: OneLine = "/scratch"


class LocalStorage(Section):
    root_volume: Volume = Volume()
    ephemeral_volume: EphemeralVolume = EphemeralVolume()


class HeadVolume(Volume):
    delete_on_termination: bool = True


class HeadStorage(LocalStorage):
    root_volume: HeadVolume = HeadVolume()


class Ssh(Section):
    key_name: str | None = None
    allowed_ips: str = EVERYWHERE


class Dcv(Section):
    enabled: bool = False
    port: Count = 8443
    allowed_ips: str = EVERYWHERE


class HeadNetworking(Networking):
    required = ("subnet_id",)
    subnet_id: str = ""
    elastic_ip: bool | str | None = Field(default=None, union_mode="left_to_right")


class HeadImds(Section):
    secured: bool = True


class InternalEfs(Section):
    encrypted: bool = False


class HeadNode(Section):
    required = ("instance_type", "networking")
    instance_type: str = ""
    networking: HeadNetworking = HeadNetworking()
    disable_simultaneous_multithreading: bool = False
    ssh: Ssh = Ssh()
    local_storage: HeadStorage = HeadStorage()
    shared_storage_type: Literal["Ebs", "Efs"] = "Ebs"
    shared_storage_efs_settings: InternalEfs = InternalEfs()
    dcv: Dcv = Dcv()
    custom_actions: Actions = Actions()
    iam: Iam = Iam()
    imds: HeadImds = HeadImds()
    image: Image = Image()


class PoolNetworking(Networking):
    required = ("subnet_ids",)
    subnet_ids: Texts = ()


class LoginPool(Section):
    required = ("name", "instance_type", "networking", "count")
    name: str = ""
    instance_type: str = ""
    count: Count = 1
    networking: PoolNetworking = PoolNetworking()
    image: Image = Image()
    ssh: Ssh = Ssh()
    dcv: Dcv = Dcv()
    custom_actions: Actions = Actions()
    iam: Iam = Iam()
    gracetime_period: Annotated[int, Field(ge=3, le=120)] = 10


class LoginNodes(Section):
    required = ("pools",)
    pools: tuple[LoginPool, ...] = ()
