import re
from pathlib import Path

import click
import pytest

from slurmroll_apps.cli import command_line
from tests.cli.running import CONFIG, HOSTILE, HOSTILE_SHOWN, INSTANCE_TYPES, json_of, slurmroll

RENDER = ["render", CONFIG, "--instance-types", INSTANCE_TYPES]


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        (["statsu"], "bad_usage", "did you mean status?"),
        (["status"], "bad_usage", "ID"),
        (["status", "a", "--colour"], "bad_usage", "--colour"),
        (["status", "a\udcff"], "bad_usage", "UTF-8"),
        (["status", "a"], "no_redis_url", "SLURMROLL_REDIS_URL"),
        (["status", "a", "--redis", "localhost"], "bad_redis_url", "redis://"),
        (["status", "a", "--site", "missing.yaml"], "unreadable", "missing.yaml"),
        (["watch", "a", "--timeout", "nan"], "bad_usage", "--timeout"),
        (["watch", "a", "--timeout", "-1"], "bad_usage", "--timeout"),
        (["list", "--limit", "0"], "bad_usage", "--limit"),
        (["submit"], "bad_usage", "one of CONFIG, --from ID"),
        (["submit", CONFIG, "--from", "a"], "bad_usage", "one of CONFIG, --from ID"),
        (["submit", "missing.yaml", "--cluster", "lab"], "unreadable", "missing.yaml"),
        (["submit", CONFIG, "--strategy", "gently"], "bad_usage", "--strategy"),
        (["plan", CONFIG], "no_cluster", "--cluster"),
        ([*RENDER, "--out", CONFIG], "unwritable", "Not a directory"),
        (["diff", CONFIG, "missing.yaml"], "unreadable", "missing.yaml"),
        (["doctor"], "no_site_file", "slurmroll init"),
        (["recover"], "no_site_file", "slurmroll init"),
    ],
)
def test_bad_input_exits_2_with_its_cause_as_text_or_json(run, args, code, words):
    error, text = json_of(run(*args, "--json"), 2)["error"], run(*args)

    assert error["code"] == code
    assert words in error["message"]
    assert (text.returncode, text.stdout) == (2, "")
    assert words in text.stderr


def test_an_absent_redis_exits_3_without_showing_its_password(tmp_path):
    done = slurmroll("list", "--json", SLURMROLL_REDIS_URL=f"unix://:secret@{tmp_path}/none.sock")

    assert json_of(done, 3)["error"]["code"] == "redis_unreachable"
    assert "secret" not in done.stdout + done.stderr


def test_a_misspelt_key_in_the_site_file_is_named_even_by_the_quick_commands(run, tmp_path):
    site = tmp_path / "site.yaml"
    site.write_text(f"cluster: lab\nredis-url: unix://{tmp_path}/none.sock\n")

    done = run("status", "a", "--site", site)

    assert done.returncode == 2
    assert f"{site}:2" in done.stderr
    assert "did you mean redis_url?" in done.stderr


def test_an_argument_cannot_steer_the_terminal_through_an_error(run):
    assert HOSTILE_SHOWN in run("status", "a", HOSTILE).stderr


def test_the_reference_names_every_command_and_option():
    reference = (Path(__file__).parents[2] / "docs/cli.md").read_text()
    context = click.Context(command_line)

    for name in command_line.list_commands(context):
        assert re.search(rf"`{name}\b", reference), name
        for parameter in command_line.get_command(context, name).params:
            if isinstance(parameter, click.Option):
                assert re.search(rf"{parameter.opts[0]}(?![\w-])", reference), parameter.opts
