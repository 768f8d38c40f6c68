import pytest

from dlan_tf.data.reading.reader import read_checkins


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_checkins(tmp_path / name, **options)

    return read
