import pytest
from lab import Lab, Server, Tab, chromium, firefox


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    running = Server(tmp_path_factory.mktemp("jupyter"))
    yield running
    running.stop()


@pytest.fixture(scope="session")
def browser(pytestconfig):
    with (firefox if pytestconfig.getoption("firefox") else chromium)() as running:
        yield running


@pytest.fixture(scope="session")
def shared_lab(browser, server):
    return Lab(browser, server)


@pytest.fixture
def lab(shared_lab, request):
    failures = request.session.testsfailed
    shared_lab.errors.clear()
    shared_lab.outside.clear()
    yield shared_lab
    shared_lab.close_notebooks(keep_the_used=request.session.testsfailed == failures)
    assert shared_lab.errors == []
    assert shared_lab.outside == []


@pytest.fixture
def tab(browser):
    fresh = Tab(browser)
    yield fresh
    fresh.context.close()
    assert fresh.errors == []
