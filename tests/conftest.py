from pathlib import Path
from zlib import crc32

import polars as pl
import pytest
from hypothesis import HealthCheck, Phase, settings

import polars_f1  # noqa: F401  (registers .metrics)

settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],  # Shrinking a failure takes minutes.
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "thorough", settings.get_profile("quick"), max_examples=600, phases=list(Phase)
)
settings.load_profile("quick")

LOGS = Path(__file__).parents[2] / "shared" / "logs"


@pytest.fixture
def logs():
    """Real logs with published results, which are kept outside the repository."""
    if not LOGS.is_dir():
        pytest.skip("the published logs are not beside this clone")
    return LOGS


@pytest.fixture
def two_class_log():
    return pl.DataFrame({"y": list("aabb"), "p": list("abbb")})


@pytest.fixture(autouse=True)
def alternate_engines(request, monkeypatch):
    """Most tests use small frames. A fixed half of them takes the streaming plan of large ones."""
    is_about_small_input = (
        "small_input" in request.node.nodeid or "small_frame" in request.node.name
    )
    if crc32(request.node.nodeid.encode()) % 2 and not is_about_small_input:
        monkeypatch.setattr("polars_f1._polars.MAX_SMALL_FRAME_ROWS", -1)
