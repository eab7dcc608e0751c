import os

import pytest
from hypothesis import HealthCheck, settings

from gemmlib.core.arch import ARCHS
from gemmlib.dispatch.backends import target_arch, uses_gpu
from gemmlib.gpu.device import cupy
from tests.sample import beyond_the_sample

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--no-pool",
        action="store_true",
        help="allocate each GPU array by itself, so that compute-sanitizer sees where it ends",
    )


def pytest_sessionstart(session):
    if session.config.getoption("--no-pool"):
        cupy().cuda.set_allocator(None)


def pytest_collection_modifyitems(config, items):
    if not uses_gpu():
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="needs a GPU, and there is none"))
    if os.environ.get("GEMMLIB_CASES") == "sample":
        left_out = beyond_the_sample(items)
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]


@pytest.fixture
def act_as(monkeypatch):
    """Takes an architecture's code paths, on the GPU if it can, or with none on the simulator."""

    def act(name):
        number, here = ARCHS[name].number, target_arch().number
        if uses_gpu() and (number > here or number == 90 != here):
            pytest.skip(f"needs {name}")
        monkeypatch.setenv("GEMMLIB_ARCH", name)

    return act


@pytest.fixture(autouse=True, scope="session")
def private_data_dir(tmp_path_factory):
    """Tests neither read nor write the user's tuning results."""
    os.environ["GEMMLIB_DATA"] = str(tmp_path_factory.mktemp("data"))
