from pathlib import Path
from pkgutil import resolve_name

import pytest

PAGE = (Path(__file__).parents[2] / "docs/limits.md").read_text()

# Words of a row, the module that sets its limits, and their names in the row's order.
ROWS = [
    ("Any file", "documents", "MAX_BYTES"),
    ("YAML, outside", "documents.yaml_reader", "MAX_DEPTH"),
    ("A long text", "documents.yaml_reader", "MAX_VALUES"),
    ("its commas", "documents.json_reader", "MAX_VALUES"),
    (
        "Queues",
        "dialects.parallelcluster.checks.queues",
        "MAX_QUEUES MAX_RESOURCES MAX_LOGIN_POOLS",
    ),
    ("IncludeFile", "aws.downloads", "MAX_BYTES"),
    ("--change-set", "dialects.parallelcluster.ready_made", "MAX_CHANGES"),
    ("etc directory", "documents.directory", "MAX_FILES MAX_BYTES"),
    ("Depth of includes", "slurm.syntax", "MAX_INCLUDE_DEPTH MAX_INCLUDES"),
    ("With its includes", "slurm.syntax", "MAX_CHARACTERS MAX_LINES_AND_KEYS"),
    ("names in all", "slurm.conf", "hostlist.MAX_HOSTS MAX_NAMES"),
    ("Host list", "slurm.hostlist", "MAX_RANGE MAX_HOSTS MAX_NAME"),
    ("Ansible inventory", "ansible.sources", "MAX_FILES MAX_TOTAL_BYTES"),
    ("ranges of a line", "ansible.checks", "MAX_RANGE MAX_HOSTS"),
    ("file's nesting", "ansible.checks", "MAX_DEPTH MAX_VALUES"),
    ("Health report", "health.formats.limits", "MAX_JSON_BYTES MAX_DEPTH MAX_ITEMS MAX_FINDINGS"),
    ("Items of a page", "client.following", "LONGEST_PAGE"),
]


@pytest.mark.parametrize(("words", "module", "names"), ROWS)
def test_the_page_gives_the_code_s_limits(words, module, names):
    (row,) = (line for line in PAGE.splitlines() if line.startswith("|") and words in line)
    limits = [resolve_name(f"slurmroll.{module}:{name}") for name in names.split()]

    stated = row.split("|")[3].strip().replace(" levels", "").replace(",", "").split("; ")

    assert stated == [str(n) if n % 2**20 else f"{n // 2**20} MiB" for n in limits]
