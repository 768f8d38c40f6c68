import pytest

from dlan_tf.data.reading.times import parse_time
from dlan_tf.errors import InputError


@pytest.mark.parametrize("text", ["2024-05-17T18:30Z", "2024-05-17 20:30", "17/05/2024 20:30", "1715970600"])
def test_one_time_is_read_as_a_file_would_be(text):
    assert parse_time(text, "Europe/Paris") == 1715970600


@pytest.mark.parametrize(
    ("text", "zone"), [("soon", "UTC"), ("", "UTC"), ("03/04/2024", "UTC"), ("2024-05-17", "Mars")]
)
def test_an_unclear_time_is_refused(text, zone):
    with pytest.raises(InputError):
        parse_time(text, zone)
