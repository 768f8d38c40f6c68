import numpy as np
import pytest

from dlan_tf.evaluation.plots.areas import Area, find_areas
from tests.logs import haversine_km


def town(latitude, longitude, size=200):
    north, east = np.random.default_rng(size).uniform(-0.05, 0.05, (2, size))
    return np.stack([latitude + north, (longitude + east + 180) % 360 - 180])


def areas_of(*groups):
    points = np.hstack(groups)
    return find_areas(*points, np.ones(points.shape[1]))


@pytest.mark.parametrize("middle", [(40.7, -74.0), (-33.9, 151.2), (78.2, 15.6), (-16.8, 179.99)])
def test_distances_on_the_map_are_those_on_the_ground(middle):
    points = town(*middle)
    (area,) = areas_of(points)
    flat = area.project(*points)
    assert area.holds(*points).all() and area.reach_km < 8
    np.testing.assert_allclose(np.hypot(*np.diff(flat)), haversine_km(points[:, 1:], points[:, :-1]), rtol=1e-4)


def test_north_is_up_and_east_is_right():
    flat = Area(60, 10, 1).project(np.array([60.01, 60]), np.array([10, 10.02]))
    np.testing.assert_allclose(flat, [[0, 1.112], [1.112, 0]], atol=0.001)


def test_strays_do_not_widen_the_frame():
    strays = np.array([[41.0, 0.1, -40.7], [-74.0, 0.1, 106.0]])
    (area,) = areas_of(town(40.7, -74), strays)
    assert area.reach_km < 8 and not area.holds(*strays).any()


def test_each_city_has_a_frame_and_the_largest_comes_first():
    areas = areas_of(town(35.7, 139.7, 100), town(40.7, -74, 300), town(51.5, 0, 200))
    assert [round(area.latitude) for area in areas[::2]] == [41, 36]
    assert len(areas) == 3 and all(area.reach_km < 8 for area in areas)


def test_scattered_places_share_one_frame():
    points = np.stack(np.meshgrid(np.arange(30.0, 45, 2), np.arange(-110.0, -80, 2))).reshape(2, -1)
    (area,) = areas_of(points)
    assert area.holds(*points).all()


def test_one_point_has_a_frame():
    assert areas_of(np.array([[1.0], [2.0]])) == [pytest.approx((1, 2, 0.25))]
