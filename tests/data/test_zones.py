from dlan_tf.data.zones import zones_of


def test_cities_both_banks_of_a_border_and_the_sea():
    codes, names = zones_of([40.7, 42.331, 42.315, 30, 40.7], [-74, -83.046, -83.036, -30, -74])
    expected = ["America/New_York", "America/Detroit", "America/Toronto", "Etc/GMT+2", "America/New_York"]
    assert [names[code] for code in codes] == expected
