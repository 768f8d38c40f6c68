import pytest

import dlan_tf
from tests.training import tiny


@pytest.fixture(scope="session")
def tiny_city():
    return tiny.city()


@pytest.fixture(scope="session")
def tiny_file(tiny_city, tmp_path_factory):
    file = tmp_path_factory.mktemp("tiny") / "city.csv"
    tiny_city.to_csv(file, index=False)
    return file


@pytest.fixture(scope="session")
def run_without_dropout(tiny_city):
    """What one device makes of the command that the tests of several replicas run."""
    settings = tiny.SETTINGS | {"dropout": 0, "epochs": 2}
    return dlan_tf.train(tiny_city, model="dlan-paper", settings=settings, precision="float32", progress=False)
