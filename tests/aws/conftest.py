import pytest

from slurmroll.site.model import Site
from tests.support.aws import moto  # noqa: F401


@pytest.fixture
def site(tmp_path):
    return Site(cluster="lab", parallelcluster={"etc_dir": tmp_path})
