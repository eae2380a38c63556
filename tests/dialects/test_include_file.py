import pytest

from slurmroll import dialects
from slurmroll.errors import Refused
from slurmroll.revision import Document
from tests.dialects.configs import DATABASE, GONE, SETTINGS, file, inputs, lines, site

URL = "s3://bucket/settings.conf"
CUSTOM = f"{SETTINGS}.CustomSlurmSettings"
REMOTE = {CUSTOM: GONE, f"{CUSTOM}IncludeFile": URL}
TARGET = "include_file_slurm.conf"


def fetched(text, *edits):
    given = inputs(REMOTE, *edits)
    return given.model_copy(update={"include_file": Document(name=URL, text=text)})


def test_the_file_is_installed_as_it_is_and_its_lines_lead_back_to_it():
    text = '# ours\nMaxJobCount=9\nDownNodes=a \\\n Reason="a b=c \\# d"\n'
    revision = dialects.render(fetched(text), site())

    target = file(revision, TARGET)
    assert (target.content.endswith(text), target.create_only) == (True, False)
    [origin] = [item for item in revision.origins if item.key == "MaxJobCount"]
    assert target.content.splitlines()[origin.line - 1] == "MaxJobCount=9"
    assert (origin.location.file, origin.location.line) == (URL, 2)


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("prolog=/x", "denied_setting"),
        ("MaxJobCount=1 SuspendTime=1", "denied_setting"),
        ("Suspend\\\nProgram=/x", "denied_setting"),
        ("AccountingStorageHost=x", "denied_setting"),
        ("NodeName=a-st-b-1", "reserved_node_name"),
        ("NodeName=a PartitionName=b", "bad_setting"),
        ("INCLUDE /etc/other.conf", "bad_setting"),
        ("JobCompPass=hunter2 hunter2", "bad_setting"),
        ("<html>hunter2", "bad_setting"),
    ],
)
def test_a_line_is_checked_like_an_inline_setting(line, code):
    given = fetched(f"PartitionName=p SuspendTime=5\n{line}\n", {f"{SETTINGS}.Database": DATABASE})
    with pytest.raises(Refused) as refused:
        dialects.render(given, site())
    assert [(item.file, item.line, item.code) for item in refused.value.findings] == [
        (URL, 2, code)
    ]
    assert "hunter2" not in str(refused.value)


def test_without_the_key_the_inline_settings_return():
    given = fetched("MaxArraySize=9", {f"{CUSTOM}IncludeFile": GONE, CUSTOM: [{"A": "1"}]})
    target = file(dialects.render(given, site()), TARGET)
    assert (lines(target.content), target.create_only) == (["A=1"], False)


def test_new_content_at_the_same_url_is_a_change():
    assert dialects.transition(fetched("A=1"), fetched("A=1"), site()).changes == ()
    assert dialects.transition(fetched("A=1"), fetched("A=2"), site()).changes == (
        f"the content of the settings file {URL} changes",
    )


def test_a_signed_url_is_not_shown_among_the_changes():
    signed = inputs(REMOTE, {f"{CUSTOM}IncludeFile": "https://files.test/a?Signature=hunter2"})
    assert dialects.transition(inputs(REMOTE), signed, site()).changes == (
        f"{CUSTOM}IncludeFile changes",
    )
