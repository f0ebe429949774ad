import gc
import importlib
import multiprocessing
import os
from pathlib import Path

import cuda_standin
import pytest
import torch
from hypothesis import HealthCheck, settings
from IPython.core.interactiveshell import InteractiveShell
from old_torch import reason_to_skip
from traitlets.config import Config

import nbtensor
from nbtensor.core.next_steps import workplace
from nbtensor.live import host
from nbtensor.live.hub import hub
from nbtensor.live.registry import registry
from nbtensor.torch_internals import compiler

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("NBTENSOR_EXAMPLES", 150)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


# These need numpy 2, or would only repeat what they do with the newest versions.
NOT_ON_THE_OLDEST = {"test_frameworks.py", "test_dask.py", "test_install.py", "test_ranks.py"}
# These depend on torch alone, which is the same there. `dev.py old_torch` has them.
OF_TORCH_ALONE = {
    *("runtime", "nonfinite", "test_loops.py", "test_stop.py", "test_track_findings.py"),
    *("test_prediction.py", "test_dry_run.py", "test_probe.py", "test_causes.py"),
}


def pytest_addoption(parser):
    parser.addoption("--oldest", action="store_true", help="see `python3 dev.py oldest`")
    parser.addoption("--firefox", action="store_true", help="drive it in place of Chromium")


def pytest_configure(config):
    if cuda_standin.FOLDER:
        cuda_standin.fill_in_values()
    if config.getoption("oldest"):
        # The old libraries use what the new ones beside them have deprecated.
        config.addinivalue_line("filterwarnings", "ignore::DeprecationWarning")
    if torch.__version__ < "2.5":
        # It warns of its own code.
        config.addinivalue_line("filterwarnings", "ignore::FutureWarning")


def pytest_ignore_collect(collection_path, config):
    name, folder = collection_path.name, collection_path.parent.name
    if config.getoption("oldest") and name in OF_TORCH_ALONE:
        return True
    needs_a_server = folder == "browser" and name != "test_isolated_hosts.py"
    return (config.getoption("oldest") and (name in NOT_ON_THE_OLDEST or needs_a_server)) or None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        # A pretrained model is a download, and a large import in each worker.
        if "gpt2_folder" in item.fixturenames:
            item.add_marker("extended")


def pytest_runtest_setup(item):
    # Or each collection would walk every library that an earlier test imported.
    gc.collect()
    gc.freeze()
    if torch.__version__ < "2.5" and (reason := reason_to_skip(item.nodeid)):
        pytest.skip(f"on torch 2.4, {reason}")
    if item.get_closest_marker("standin") and not cuda_standin.FOLDER:
        pytest.skip("only the stand-in for CUDA counts launches")
    if item.get_closest_marker("real_gpu") and cuda_standin.FOLDER:
        pytest.skip("the stand-in for CUDA runs no real kernels")
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        assert not cuda_standin.FOLDER, "torch does not take the stand-in for a GPU"
        pytest.skip("no CUDA device")


@pytest.fixture(autouse=True)
def _fresh_state():
    torch.manual_seed(0)
    # torch.compile turns this off for the whole process.
    torch.distributions.Distribution.set_default_validate_args(True)
    # With the usual budget, what a card shows would depend on the load of the machine.
    with nbtensor.options(**vars(nbtensor.options) | {"time_budget": 60}):
        yield
    # A forked worker that outlives its test holds Playwright's pipe open, and the run never ends.
    for child in multiprocessing.active_children():
        child.terminate()
        child.join()
    registry.clear()
    # Each test is a program of its own, which has used no tool yet.
    workplace.in_use.clear()
    if compiler.is_in_use():
        torch.compiler.reset()
    workplace.is_under_the_command = False


@pytest.fixture
def shell(tmp_path):
    """An in-process IPython with the extension loaded."""
    config = Config(HistoryManager=Config(enabled=False))
    ipython = InteractiveShell.instance(config=config, ipython_dir=str(tmp_path))
    ipython.run_line_magic("load_ext", "nbtensor")
    yield ipython
    ipython.run_line_magic("unload_ext", "nbtensor")
    ipython.reset()
    ipython.cleanup()
    InteractiveShell.clear_instance()


@pytest.fixture
def notebook(shell, monkeypatch):
    """The same, taken for a kernel with a front end, so that views are live."""
    # Older ipywidgets registers with any kernel that it finds as it is imported.
    importlib.import_module("ipywidgets")
    monkeypatch.setattr(shell, "kernel", object(), raising=False)
    assert host.transport() == "hub"
    yield shell
    hub.close()


@pytest.fixture(scope="session")
def test_data():
    if not os.environ.get("NBTENSOR_TEST_DATA"):
        pytest.skip("NBTENSOR_TEST_DATA is not set")
    return Path(os.environ["NBTENSOR_TEST_DATA"])


@pytest.fixture(scope="session")
def gpt2_folder():
    from huggingface_hub import snapshot_download

    try:
        wanted = ["config.json", "model.safetensors"]
        return Path(snapshot_download("distilbert/distilgpt2", allow_patterns=wanted))
    except OSError as error:
        pytest.skip(f"distilgpt2 can't be downloaded: {type(error).__name__}")


@pytest.fixture
def gpt2(gpt2_folder):
    from transformers import GPT2LMHeadModel

    return GPT2LMHeadModel.from_pretrained(gpt2_folder)
