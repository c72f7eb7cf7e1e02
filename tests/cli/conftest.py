import pytest

from tests.support.traffic_run import traffic_run


@pytest.fixture(scope="session")
def busy(own_names, tmp_path_factory):
    return traffic_run(tmp_path_factory.mktemp("busy"), own_names)
