import pytest

from edgeasd.web.dashboard import create_app
from edgeasd.web.guards import Access
from tests.web.parts import FakeDaemon, Site, status


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "machines" / "pump").create()


@pytest.fixture
def fake(site):
    with FakeDaemon(site, status()) as daemon:
        yield daemon


@pytest.fixture
def client(site):
    return create_app([site.path.parent], Access()).test_client()
