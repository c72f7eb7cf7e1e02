import pytest

from tests.support.proxy import Proxy


@pytest.fixture
def proxy_for(tmp_path, serve):
    return lambda env=None, **scenario: serve(Proxy(tmp_path, env or {}, scenario))
