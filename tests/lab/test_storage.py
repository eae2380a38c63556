"""Real mounts of loop devices that follow moto's EC2, beside real Slurm."""

from tests.lab import looking
from tests.support.aws import moto_in
from tests.support.changes import DRAINING, ebs, ended, with_efs, with_storage
from tests.support.lab import eventually


def test_storage_is_added_moved_and_removed_with_its_data_intact(make_lab, make_stack, tmp_path):
    lab = make_lab()
    first, moved, efs = (lab.directory / name for name in ("my $(data);x", "moved", "efs"))

    def apply(config):
        path = tmp_path / "cluster.yaml"
        path.write_text(config)
        update = real.submit(path)
        assert ended(update.wait(90)) == ("succeeded", "applied"), update.status().error
        return update

    def mounted():
        return set(lab.run("findmnt", "--list", "--noheadings", "--output=TARGET").splitlines())

    with moto_in(lab) as aws:
        lab.use_aws(aws.env["AWS_ENDPOINT_URL"], aws.instance())
        real, volume = make_stack(lab=lab), aws.volume()

        apply(with_efs(with_storage(DRAINING, ebs(first, volume)), str(efs))).wait(90, rollout=True)
        assert {str(first), str(efs)} <= mounted() and len(lab.storage.exports()) == 1
        for directory in (first, efs):
            lab.run("srun", "sh", "-c", 'echo results >"$0/kept"', directory)

        job = looking.running_job(lab)
        update = apply(with_efs(with_storage(DRAINING, ebs(moved, volume)), str(efs)))
        assert {str(first), str(moved)} <= mounted() and looking.runs_undisturbed(lab, job)
        user = lab.spawn(["sleep", "600"], cwd=first)
        lab.run("scancel", job)
        eventually(lambda: "sleep" in update.status().rollout.unmounts[str(first)], 60)
        assert lab.run("cat", first / "kept") == "results\n"
        user.kill()
        update.wait(90, rollout=True)
        assert str(first) not in mounted() and lab.run("cat", moved / "kept") == "results\n"

        apply(DRAINING).wait(90, rollout=True)
        assert not {str(moved), str(efs)} & mounted()
        assert (lab.site.fstab.read_text(), lab.storage.exports()) == ("", [])
        eventually(lambda: volume not in lab.storage.attached())

        assert real.client.rollback("lab").wait(90).state == "succeeded"
        assert lab.run("cat", moved / "kept", efs / "kept") == "results\n" * 2
