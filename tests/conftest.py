import os
from pathlib import Path

import pytest

os.environ.setdefault("NO_GCE_CHECK", "true")
# Commands turn oneDNN off by default. Tests compare their weights with this process's, so both must round alike.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real check-ins. Tests that need it are skipped without it."""
    if not os.environ.get("DLAN_DATA_DIR"):
        pytest.skip("DLAN_DATA_DIR is not set")
    return Path(os.environ["DLAN_DATA_DIR"])


@pytest.fixture(scope="session")
def small_city():
    from dlan_tf.data.synthetic import synthetic_city

    return synthetic_city(users=40, places=200, check_ins=2400)


@pytest.fixture(scope="session")
def small_data(small_city):
    import dlan_tf

    return dlan_tf.prepare(small_city)


@pytest.fixture(scope="session")
def small_run(small_city, tmp_path_factory):
    """A finished run of the default model. Tests share it, so none may change it."""
    import dlan_tf

    return dlan_tf.train(small_city, tmp_path_factory.mktemp("runs") / "small", settings={"epochs": 3}, progress=False)
