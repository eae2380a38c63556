import pytest

from tests.support.lab import cluster_in, custom_settings_file, running_lab


@pytest.fixture(scope="package")
def lab(tmp_path_factory):
    with running_lab(tmp_path_factory, clustermgtd=False) as lab:
        yield lab


@pytest.fixture(scope="package")
def cluster(lab):
    return cluster_in(lab)


@pytest.fixture
def custom(lab):
    return custom_settings_file(lab.site)
