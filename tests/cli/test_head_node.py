"""init, doctor and plan --local, inside a lab of real Slurm."""

import stat
from functools import partial

import pytest

from slurmroll.site.load import load_site
from slurmroll_apps.private_redis import PrivateRedis
from tests.cli.running import json_of, slurmroll
from tests.support.lab import cluster_config, queue, running_lab

WRITTEN = "/run/lab/written"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with running_lab(tmp_path_factory) as lab:
        # ParallelCluster's usual places, in the lab's own mount namespace.
        lab.run(
            "sh",
            "-ec",
            f"""
            for dir in /opt /var/lib; do
                mkdir -p {WRITTEN}$dir {WRITTEN}.work$dir
                layers=lowerdir=$dir,upperdir={WRITTEN}$dir,workdir={WRITTEN}.work$dir
                mount --no-mtab -t overlay -o $layers overlay $dir
            done
            mkdir -p /opt/parallelcluster
            echo aws-parallelcluster-cookbook-3.7.2 >/opt/parallelcluster/.bootstrapped
            ln -s {lab.site.parallelcluster.shared_dir} /opt/parallelcluster/shared
            ln -s {lab.site.parallelcluster.etc_dir} /etc/parallelcluster
            """,
        )
        yield lab


@pytest.fixture
def inside(lab):
    return partial(slurmroll, wrap=lab.wrap)


def codes(report, level):
    return {finding["code"] for finding in report["findings"] if finding["level"] == level}


def test_init_describes_the_head_node_and_finds_it_healthy(lab, inside, tmp_path_factory):
    directory = tmp_path_factory.mktemp("init")
    path = directory / "site.yaml"
    with PrivateRedis(directory) as redis:
        report = json_of(inside("init", "--site", path, "--redis", redis.url, "--json"))

    site = load_site(path)
    assert (site.cluster, site.redis_url) == ("lab", redis.url)
    assert (site.slurm, site.services.slurmctld) == (lab.site.slurm, lab.site.services.slurmctld)
    assert site.services.clustermgtd == lab.site.services.clustermgtd
    facts, real = site.parallelcluster, lab.site.parallelcluster
    assert (facts.head_hostname, facts.head_ip) == (real.head_hostname, real.head_ip)
    assert facts.version == "3.7.2"
    assert stat.S_IMODE(path.stat().st_mode) == 0o644
    assert report["healthy"]
    assert codes(report, "warning") == {"worker_away"}
    assert codes(report, "info") >= {"slurm_version", "controller", "rehearsal", "service", "redis"}

    again = inside("init", "--site", path, "--cluster", "other")
    assert (again.returncode, load_site(path).cluster) == (2, "lab")
    without_redis = json_of(inside("doctor", "--site", path, "--json"), 3)
    assert codes(without_redis, "error") == {"redis_unreachable"}


def test_doctor_names_every_fault_at_once(lab, inside, tmp_path):
    path = tmp_path / "site.yaml"
    path.write_text(f"""
        cluster: lab
        state_dir: {path}/state
        redis_url: unix://:secret@{tmp_path}/none.sock
        slurm: {{etc_dir: {lab.site.slurm.etc_dir}, bin_dir: {tmp_path}, sbin_dir: /usr/sbin}}
        services:
          slurmctld: {{manager: supervisord, name: typo, url: "{lab.site.services.slurmctld.url}"}}
        parallelcluster: {{head_ip: 198.18.0.99, version: "3.11"}}
    """)
    path.chmod(0o644)

    done = inside("doctor", "--site", path, "--json")

    report = json_of(done, 2)
    assert codes(report, "error") == {
        *("site_file_open", "not_writable", "slurm_missing", "service_unknown"),
        *("clustermgtd_not_set", "redis_unreachable"),
    }
    assert codes(report, "warning") == {"head_node_differs", "version_differs"}
    assert "secret" not in done.stdout


def test_a_local_plan_needs_nothing_set_up_and_changes_nothing(lab, inside, tmp_path):
    def files():
        etc = lab.site.slurm.etc_dir
        return {path: path.read_bytes() for path in etc.rglob("*.conf")}

    config, before, pid = tmp_path / "cluster.yaml", files(), lab.slurmctld_pid()
    state = lab.run("ls", "-lR", WRITTEN)
    config.write_text(cluster_config(queue(dynamic=4)))

    plan = json_of(inside("plan", config, "--local", "--json"))

    assert plan["allowed"]
    assert (plan["nodes"]["added"], plan["rehearsal"]) == ("q-dy-cr-[3-4]", "passed")
    assert (files(), lab.slurmctld_pid()) == (before, pid)
    assert lab.run("ls", "-lR", WRITTEN) == state


def test_a_local_plan_shows_slurms_own_objection(lab, inside, tmp_path):
    config = tmp_path / "cluster.yaml"
    config.write_text(cluster_config(CustomSlurmSettings=[{"MaxJobCont": 5}]))

    done = inside("plan", config, "--local", "--site", lab.site_file)

    assert done.returncode == 2
    assert "rehearsal: failed" in done.stdout
    assert f"{config}:" in done.stdout
    assert done.stdout.endswith("would be refused.\n")
