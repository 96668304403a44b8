import os

import pytest
from hypothesis import settings

os.environ["MPLBACKEND"] = "agg"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    """An empty home and cache, no wheel's programs, and no downloads."""
    for name in ("CMDSTAN", "CONDA_PREFIX", "CXX", "MAKE", "SDKROOT", "STANGLM_CHANNEL"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("STANGLM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("STANGLM_OFFLINE", "1")
    monkeypatch.setattr("stanglm.engines.stan.executables.BUNDLED", tmp_path / "executables")
    return tmp_path
