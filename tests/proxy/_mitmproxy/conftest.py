import pytest

from tests.support.proxy import forward


@pytest.fixture
def relay_to(proxy_for, serve):
    """A proxy that relays api.test to that server, and allows nothing else."""
    return lambda server: proxy_for(
        services={"api.test": forward(serve(server))}, allow={"network": ["api.test"]}
    )
