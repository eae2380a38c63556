"""Inline secrets reach their files, and nowhere else."""

import base64

import pytest
import yaml

from slurmroll import dialects
from slurmroll.errors import Refused
from slurmroll.planner.drift import drift_of
from slurmroll.sealing import marked, without_secrets
from slurmroll.sealing.keys import public_key, sealed
from slurmroll.sealing.opening import Secrets
from slurmroll.updates.request import Request, checked
from tests.dialects.directories import SLURM_CONF, SLURMDBD_CONF, inputs, write
from tests.engine.plain import PlainEngine, etc, with_key
from tests.support.changes import START
from tests.support.invariants import everything_in


def found_in(text, *secrets):
    """In clear, or in the base64 of a token or a munge key."""

    def forms(secret):
        once = base64.urlsafe_b64encode(secret.encode())
        return secret, once.decode()[:-4], base64.urlsafe_b64encode(once).decode()[:-4]

    return [secret for secret in secrets if any(form in text for form in forms(secret))]


def test_only_the_workers_key_opens_a_box_and_its_size_tells_no_length(tmp_path):
    short, longer = (sealed(marked(text), public_key(tmp_path / "a")) for text in ("é", "x" * 40))
    public_key(tmp_path / "b")

    assert Secrets(tmp_path / "a").text(f"Pass={short}") == "Pass=é"
    assert len(short) == len(longer)
    assert (tmp_path / "a/sealing.key").stat().st_mode & 0o777 == 0o600
    with pytest.raises(Refused, match="another key"):
        Secrets(tmp_path / "b").text(short)


@pytest.mark.parametrize("files", [{"slurmdbd.conf": SLURMDBD_CONF}, {"munge.key": "k" * 40}])
def test_a_request_with_a_secret_in_clear_is_refused_without_showing_it(files):
    with pytest.raises(Refused, match="slurmroll seal") as refused:
        checked(lambda: Request(cluster="lab", config={"slurm.conf": SLURM_CONF} | files))

    assert not found_in(str(refused.value), "correct-horse", "k" * 40)


def test_no_secret_shows_through_adoption_change_drift_and_rollback(tmp_path, redis_url):
    secrets = adopted, changed, by_hand, in_url, in_script, key = [
        f"{word}-is-not-to-be-seen" * 2
        for word in ("adopted", "changed", "edited", "url", "script", "key")
    ]
    engine = PlainEngine(tmp_path, redis_url, etc(JobCompPass=adopted))
    script = {"mail.sh": f"#!/bin/sh\nexport API_TOKEN='{in_script}'\n"}
    url = f"https://jobs:{in_url}@index.example"
    files = with_key(etc(JobCompPass=changed, JobCompLoc=url, files=script), key)
    conf = engine.site.slurm.conf

    shown = [engine.plan(files), engine.apply(files)]
    assert found_in(conf.read_text(), *secrets) == [changed, in_url]
    assert engine.hosts.file("n1", engine.key_file).content == key
    conf.write_text(conf.read_text().replace(changed, by_hand))
    shown += [drift_of(engine.head), engine.plan(files), engine.apply(files)]
    shown += [engine.apply(files, overwrite_edits=True), engine.client.show("lab")]
    shown += [engine.finish(engine.client.rollback("lab", to=0)), engine.client.history("lab")]

    assert found_in(conf.read_text(), *secrets) == [adopted]
    assert not found_in(repr(shown), *secrets)
    assert not found_in(everything_in(engine.redis), *secrets)


def test_the_same_id_with_another_secret_is_an_error(stack, tmp_path):
    def submit(password):
        files = {"slurm.conf": f"{SLURM_CONF}JobCompPass={password}\n"}
        return stack.submit(write(tmp_path, files), id="once")

    stack.client.pause("lab")

    assert not submit("the-first-password").repeated
    assert submit("the-first-password").repeated
    with pytest.raises(Refused) as refused:
        submit("the-other-password")

    assert refused.value.code == "id_in_use"
    stored = everything_in(stack.raw_redis()) + stack.worker_log.read_text()
    assert not found_in(stored, "the-first-password", "the-other-password")


def test_a_sealed_password_that_lacks_its_quotes_is_not_shown_in_the_error(tmp_path, redis_url):
    engine = PlainEngine(tmp_path, redis_url, etc())
    box = engine.client.seal("first-half second-half", cluster="lab")

    status = engine.apply(etc(JobCompPass=box))

    assert status.state == "refused" and "in quotes" in status.error.message
    assert not found_in(everything_in(engine.redis), "first-half", "second-half")


@pytest.mark.parametrize(
    ("value", "is_valid"),
    [
        ("first-half second-half", False),
        ('"first-half second-half', False),
        ("first-half a=b second-half # why", False),
        ("first-half \\\n second-half", False),
        ("first-half#and second-half", True),
        ('"first-half second-half"# why', True),
        ("first-half KillWait=9 # why", True),
        ("first-half\n#StoragePass=old second-half", True),
    ],
)
def test_all_of_a_password_is_sealed_however_it_was_typed(tmp_path, value, is_valid):
    text = f"{SLURM_CONF}JobCompPass={value}\r\n"
    sent = inputs(write(tmp_path, {"slurm.conf": text}))

    assert "-half" not in without_secrets(sent.model_dump_json())
    assert Secrets(None).text(sent.config.text) == text
    assert ["in quotes" in found.message for found in dialects.validate(sent)] == (
        [] if is_valid else [True]
    )


def test_secrets_of_other_programs_are_sealed_and_slurms_quotes_stay_whole(tmp_path):
    files = {
        "slurm.conf": f'{SLURM_CONF}DownNodes=n1 Reason="needs token=1"\n',
        "notify.yaml": "smtp:\n  password: first-half second-half\n",
        "mail.sh": "API_KEY=other-half\n",
    }
    sent = inputs(write(tmp_path, files))

    assert "-half" not in without_secrets(sent.model_dump_json())
    assert {name: Secrets(None).text(text) for name, text in sent.directory.files.items()} == files
    assert not dialects.validate(sent)


@pytest.mark.parametrize(
    ("line", "is_refused"),
    [
        ("ldap_default_authtok: first-half", True),
        ('{"ldap_default_authtok":"first-half"}', True),
        ("- JobCompPass:\n    first-half", True),
        ("Args: [--db-password=first-half]", True),
        ("HttpProxyAddress: http://me:first-half@proxy.example:3128", True),
        ("ldap_default_authtok_type: password", False),
        ("PasswordSecretArn: arn:aws:secretsmanager:eu-west-1:1:secret:db-password:x", False),
        ("HttpProxyAddress: http://proxy.example:3128", False),
    ],
)
def test_a_parallelcluster_file_with_a_password_is_refused_by_its_line(line, is_refused):
    text = f"Scheduling:\n{line}\n"
    if not is_refused:
        assert Request(cluster="lab", config=text).config.text == text
        return
    with pytest.raises(Refused, match="on line 2") as refused:
        checked(lambda: Request(cluster="lab", config=text))

    assert "first-half" not in str(refused.value)


def test_an_adopted_password_stays_out_of_redis_when_it_is_taken_away(make_engine):
    def with_sssd(**settings):
        service = {
            "DomainName": "corp.example",
            "DomainAddr": "ldaps://corp.example",
            "PasswordSecretArn": "arn:aws:secretsmanager:eu-west-1:111111111111:secret:ad",
            "DomainReadOnlyUser": "cn=reader",
            "AdditionalSssdConfigs": {"debug_level": "1", **settings},
        }
        return yaml.safe_dump(yaml.safe_load(START) | {"DirectoryService": service})

    engine = make_engine(with_sssd(ldap_default_authtok="first-half"))

    shown = [engine.plan(with_sssd()), engine.apply(with_sssd())]

    assert "AdditionalSssdConfigs" in repr(shown)
    assert not found_in(repr(shown) + everything_in(engine.redis), "first-half")
