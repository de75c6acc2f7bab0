import shutil

import httpx2
import pytest
from hypothesis import settings

from sonoskill_models.inference.bundle import DEFAULT_BUNDLE_DIRECTORY
from sonoskill_models.inference.models import Models
from sonoskill_models.scoring.task_model import TaskModel
from sonoskill_models.simulation.cohort import simulate_cohort
from support import run_test_server

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=150
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def models():
    return Models(device="cpu")


@pytest.fixture(scope="session")
def task_model(models):
    return TaskModel.from_models(models)


@pytest.fixture
def bundle(tmp_path):
    """A copy of the default bundle."""
    return shutil.copytree(DEFAULT_BUNDLE_DIRECTORY, tmp_path / "bundle")


@pytest.fixture(scope="session", autouse=True)
def isolated_data_directory(tmp_path_factory):
    """Keep tests from reading or creating the user's real pseudonym key."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("user")))
        yield


@pytest.fixture(scope="session")
def head_clip(tmp_path_factory):
    """Six simulated seconds in which an expert finds the HC plane."""
    output_directory = tmp_path_factory.mktemp("clips")
    options = {"clips": 1, "operators": 1, "skill": 0.85, "duration_s": 6, "width": 480}
    return next(simulate_cohort(output_directory, tasks=["hc"], **options))


@pytest.fixture(scope="module")
def server():
    with run_test_server(device="cpu") as test_server:
        yield test_server


@pytest.fixture(scope="module")
def http(server):
    with httpx2.Client(base_url=server.url, trust_env=False, timeout=120) as client:
        yield client
