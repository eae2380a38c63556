"""CustomSlurmSettingsIncludeFile, from moto's S3."""

from tests.support.changes import START, ended
from tests.support.lab import cluster_config, custom_settings_file


def kill_wait(engine):
    return engine.sim.slurm.live_config().settings.get("killwait", "30").split()[0]


def test_it_is_reloaded_when_it_changes_pinned_for_a_rollback_and_gone_with_its_key(engine, moto):
    config = cluster_config(CustomSlurmSettingsIncludeFile=moto.upload("KillWait=41\n"))
    assert engine.apply(config, provisioned=True).revision == 1 and kill_wait(engine) == "41"
    assert ended(engine.apply(config)) == ("succeeded", "unchanged")

    moto.upload("KillWait=42\n")
    assert engine.apply(config).outcome == "applied" and kill_wait(engine) == "42"

    assert engine.finish(engine.client.rollback("lab")).outcome == "applied"
    assert kill_wait(engine) == "41"

    assert engine.apply(START, provisioned=True).outcome == "applied" and kill_wait(engine) == "30"


def test_a_bad_line_is_refused_at_its_place_in_the_file(engine, moto):
    url = moto.upload("# tuning\nKillWiat=41\n")

    status = engine.apply(cluster_config(CustomSlurmSettingsIncludeFile=url), provisioned=True)

    assert (status.error.findings[0].file, status.error.findings[0].line) == (url, 2)
    assert engine.calls() == []


def test_an_adopted_copy_is_no_hand_edit_and_comes_back_with_revision_zero(make_engine, moto):
    config = cluster_config(CustomSlurmSettingsIncludeFile=moto.upload("KillWait=41\n"))
    engine = make_engine(config)
    custom_settings_file(engine.site).write_text("KillWait=41\n")
    engine.sim.boot()
    assert engine.plan(config).is_empty

    moto.upload("KillWait=42\n")
    assert engine.apply(config).outcome == "applied"

    assert engine.finish(engine.client.rollback("lab")).outcome == "applied"
    assert kill_wait(engine) == "41"
