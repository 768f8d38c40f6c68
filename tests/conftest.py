import gc
import os
from pathlib import Path

import pytest

from dlan_tf.cli.start_up import XLA_FLAGS

os.environ.setdefault("NO_GCE_CHECK", "true")
# As the commands have it. Tests compare their weights with this process's, so both must round alike.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
os.environ.setdefault("XLA_FLAGS", XLA_FLAGS)
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
if "PYTEST_XDIST_WORKER" in os.environ:  # the other cores are taken, and idle threads spin
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
    os.environ.setdefault("OMP_NUM_THREADS", "1")
# Tracing makes objects by the million, and each full collection searches them all.
gc.set_threshold(50_000, 20, 50)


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
