from dlan_tf.data.synthetic import synthetic_city


def test_the_city_behaves_like_a_log():
    city = synthetic_city()
    assert (len(city), city.user_id.nunique()) == (20_000, 200)
    assert city.poi_id.nunique() > 1400
    assert 0.7 < city.duplicated(["user_id", "poi_id"]).mean() < 0.8
    local = city.timestamp.dt.tz_convert("America/Chicago")
    assert (local.dt.day_of_week[city.category == "Office"] < 5).mean() > 0.9
    assert local.dt.hour[city.category == "Bar"].median() > local.dt.hour[city.category == "Café"].median()


def test_one_seed_gives_one_city():
    assert synthetic_city(5, 30, 99).equals(synthetic_city(5, 30, 99))
    assert not synthetic_city(5, 30, 99).equals(synthetic_city(5, 30, 99, seed=1))
