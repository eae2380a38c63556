import pytest

from slurmroll import dialects
from slurmroll.errors import Refused
from tests.dialects.configs import EFS, GPU, SMALL, change_set, config, site, storage

SHARED, ETC = "/opt/parallelcluster/shared", "/etc/parallelcluster"


def test_adoption_takes_the_last_files_or_those_before_them():
    files = {f"{SHARED}/cluster-config.yaml": "a", f"{ETC}/shared_storages_data.yaml": "b"}
    last = dialects.adopt(site(), files.get)
    assert (last.config.text, last.instance_types, last.storage_data.text) == ("a", None, "b")
    assert dialects.adopt(site(), files.get, previous=True) is None

    files[f"{SHARED}/previous-cluster-config.yaml"] = "c"
    files[f"{ETC}/previous_shared_storages_data.yaml"] = "d"
    previous = dialects.adopt(site(), files.get, previous=True)
    assert (previous.config.text, previous.storage_data.text) == ("c", "d")


def test_a_head_node_without_a_configuration_is_refused():
    assert dialects.adopt(site(), {}.get) is None
    with pytest.raises(Refused, match=f"{SHARED}/cluster-config.yaml does not exist"):
        dialects.head_node_submission(site(), {}.get)


AMI = {"CustomAmi": "ami-1"}
UPDATES = {
    "a section added": ({}, {f"{GPU}.Image": AMI}, (f"{GPU}.Image", "-", AMI)),
    "a section removed": ({f"{GPU}.Image": AMI}, {}, (f"{GPU}.Image", AMI, "-")),
    "a value": ({}, {f"{SMALL}.MaxCount": 99}, (f"{SMALL}.MaxCount", 8, 99)),
    "an item added": ({}, storage(EFS), ("SharedStorage", None, EFS)),
    "an item removed": (storage(EFS), {}, ("SharedStorage", EFS, None)),
}


@pytest.mark.parametrize(("old", "new", "entry"), UPDATES.values(), ids=UPDATES)
def test_the_change_set_of_an_update_that_was_rolled_back_is_left_out(old, new, entry):
    def fields(edit):
        files = {
            f"{SHARED}/cluster-config.yaml": config(edit).text,
            f"{SHARED}/instance-types-data.json": "{}",
            f"{SHARED}/change-set.json": change_set((*entry, "SUPPORTED")).text,
        }
        return set(dialects.head_node_submission(site(), files.get))

    assert fields(new) == {"config", "instance_types", "change_set"}
    assert fields(old) == {"config", "instance_types"}
