import pytest

from slurmroll.errors import Refused
from slurmroll.site.load import load_site


def load(tmp_path, text):
    path = tmp_path / "site.yaml"
    path.write_text(text)
    return load_site(path)


def test_values_are_typed_by_their_key(tmp_path):
    site = load(tmp_path, "cluster: NO\nrehearsal: no\nparallelcluster: {version: 3.10}\nslurm:\n")
    assert (site.cluster, site.rehearsal, site.parallelcluster.version) == ("NO", False, "3.10")


def test_every_mistake_is_reported_at_its_line(tmp_path):
    text = "state_dir: var\nservices:\n  clustermgtd:\n    manager: supervisor\n    ulr: x\n"

    with pytest.raises(Refused) as refused:
        load(tmp_path, text)

    assert [
        (item.line, item.path, item.message.split("; ")[-1]) for item in refused.value.findings
    ] == [
        (None, "cluster", "is required"),
        (1, "state_dir", "must be an absolute path, not 'var'"),
        (4, "services.clustermgtd.manager", "did you mean supervisord?"),
        (5, "services.clustermgtd.ulr", "did you mean url?"),
    ]
