"""The site's provision and post-update hooks, run as real programs."""

import json

import pytest

from tests.engine.plain import etc
from tests.support.changes import (
    DRAINING,
    GROWN,
    TWO_QUEUES,
    ebs,
    ended,
    with_efs,
    with_image,
    with_storage,
)


class Hook:
    """Notes each call, then exits with the next of `statuses`."""

    def __init__(self, directory, also=":"):
        directory.mkdir()
        self._calls, self._statuses = directory / "calls", directory / "statuses"
        self._calls.touch()
        self.exits()
        script = f"""cat >>{self._calls}; echo >>{self._calls}; {also}
            status=$(head -1 {self._statuses}); sed -i 1d {self._statuses}
            echo "quota exceeded" >&2; exit ${{status:-0}}"""
        self.argv = ["sh", "-c", script]

    def exits(self, *statuses):
        self._statuses.write_text("".join(f"{status}\n" for status in statuses))

    def calls(self):
        return [json.loads(line) for line in self._calls.read_text().splitlines()]

    def images(self):
        def image(config):
            return config["Scheduling"]["SlurmQueues"][0].get("Image", {}).get("CustomAmi")

        return [(image(call["old"]), image(call["new"])) for call in self.calls()]


IMAGE = "ami-0123456789abcdef0"


@pytest.fixture
def hook(tmp_path):
    return Hook(tmp_path / "hook")


@pytest.fixture
def hooked(make_engine, hook):
    return make_engine(hooks={"provision": hook.argv})


def test_the_hook_provisions_and_is_called_in_reverse_on_a_rollback(hooked, hook):
    assert hooked.plan(with_image("DRAIN")).provisions and not hook.calls()

    assert hooked.apply(with_image("DRAIN")).state == "succeeded"
    assert hooked.finish(hooked.client.rollback("lab")).state == "succeeded"

    assert hook.images() == [(None, IMAGE), (IMAGE, None)]


def test_it_is_not_called_for_files_alone_or_for_what_is_provisioned(hooked, hook):
    assert hooked.apply(GROWN).state == hooked.apply(TWO_QUEUES, provisioned=True).state
    assert hooked.head.journal.live_number() == 2 and not hook.calls()


def test_an_undo_calls_it_in_reverse(hooked, hook):
    hooked.sim.faults.fail("slurm.reconfigure", passing=False)

    assert ended(hooked.apply(with_image("DRAIN", dynamic=3))) == ("failed", "restored")

    assert hook.images() == [(None, IMAGE), (IMAGE, None)]
    assert [call["action"] for call in hook.calls()] == ["apply", "undo"]
    assert not hooked.sim.slurm.reservations()


def test_its_own_failure_is_shown_and_taken_back_before_clustermgtd_is_ever_stopped(hooked, hook):
    hook.exits(75, 1)

    status = hooked.apply(with_image("DRAIN"))

    assert (*ended(status), status.error.output) == ("failed", "restored", "quota exceeded")
    assert [call["action"] for call in hook.calls()] == ["apply", "apply", "undo"]
    assert "clustermgtd.stop" not in hooked.calls()


def test_what_could_not_be_taken_back_is_taken_back_by_the_rollback(hooked, hook):
    hook.exits(*[1] * 7)
    assert hooked.apply(with_image("DRAIN")).outcome == "needs_attention"
    calls = len(hook.calls())

    assert hooked.finish(hooked.client.rollback("lab")).state == "succeeded"

    assert hook.images()[calls:] == [(IMAGE, None)]


def test_the_post_update_hook_sees_the_new_cfnconfig_and_its_failure_undoes_nothing(
    make_engine, tmp_path
):
    folder, seen = tmp_path / "etc", tmp_path / "seen"
    hook = Hook(tmp_path / "hook", also=f"grep cfn_ebs_shared_dirs {folder}/cfnconfig >{seen}")
    engine = make_engine(hooks={"post_update": hook.argv}, parallelcluster={"etc_dir": folder})
    engine.sim.admin.create_volume("vol-0000000000000000a")
    config = with_storage(DRAINING, ebs("/data", "vol-0000000000000000a"))
    hook.exits(1)

    failed = engine.apply(config)

    assert (*ended(failed), failed.error.step) == ("failed", "applied", "finish")
    assert "/data" in seen.read_text() and "/data" in engine.sim.mounts.mounted()
    assert ended(engine.finish(engine.client.retry(failed.id))) == ("succeeded", "applied")
    assert engine.apply(config).outcome == "unchanged"
    assert [call["revision"] for call in hook.calls()] == [1, 1]


def test_the_provision_hook_hears_of_storage_since_launch_templates_list_it(hooked, hook):
    assert hooked.apply(with_efs(DRAINING, "/data")).state == "succeeded"

    assert ["/data" in call["resources"][0] for call in hook.calls()] == [True]


def test_the_post_update_hook_hears_of_a_directory_by_its_revision(make_plain, hook):
    engine = make_plain(hooks={"post_update": hook.argv})

    status = engine.apply(etc("n[1-3]", "# a comment", "KillWait=45"))

    assert ended(status) == ("succeeded", "applied")
    assert [(call["revision"], call["old"], call["new"]) for call in hook.calls()] == [
        (1, None, None)
    ]
