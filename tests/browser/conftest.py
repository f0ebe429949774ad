import pytest
from lab import Lab, Server, chromium


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    running = Server(tmp_path_factory.mktemp("jupyter"))
    yield running
    running.stop()


@pytest.fixture(scope="package")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def lab(browser, server):
    page = Lab(browser, server)
    yield page
    page.close()
    assert page.errors == []
    assert page.outside == []
