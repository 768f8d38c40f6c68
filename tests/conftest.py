import os
from pathlib import Path

import pytest

os.environ.setdefault("NO_GCE_CHECK", "true")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real check-ins. Tests that need it are skipped without it."""
    if not os.environ.get("DLAN_DATA_DIR"):
        pytest.skip("DLAN_DATA_DIR is not set")
    return Path(os.environ["DLAN_DATA_DIR"])
