import numpy as np
import pytest

from dlan_tf import InputError, plots
from tests.logs import catalog_of, haversine_km, log_of

SPOTS = {"west": (60, 10), "east": (60, 10.04), "north": (60.02, 10), "home": (60.01, 10.5)}
ROWS = [(user, place, hour) for user in "abc" for hour, place in enumerate(["west", "east", "north"])]
CATALOG = catalog_of(log_of([*ROWS, *((user, "home", hour) for user in "ab" for hour in range(5, 50))], SPOTS))


def test_a_place_with_two_visitors_is_not_drawn_and_does_not_move_the_frame():
    (axes,) = plots.places_map(CATALOG).axes
    assert len(axes.collections[0].get_offsets()) == 3 and axes.get_xlim()[1] < 2
    assert len(plots.places_map(CATALOG, min_visitors=1).axes[0].collections[0].get_offsets()) == 3
    with pytest.raises(InputError, match="no public place has 4 or more visitors"):
        plots.places_map(CATALOG, min_visitors=4)


def test_the_scale_bar_measures_both_directions():
    figure = plots.places_map(CATALOG)
    figure.draw_without_rendering()
    (axes,) = figure.axes
    assert axes.texts[0].get_text() == "500 m"
    pixels_per_km = np.ptp(axes.transData.transform(axes.lines[0].get_xydata())[:, 0]) / 0.5
    pixels = dict(zip(CATALOG.place_ids, axes.transData.transform(axes.collections[0].get_offsets()), strict=False))
    for other in ("east", "north"):
        km = np.linalg.norm(pixels["west"] - pixels[other]) / pixels_per_km
        assert km == pytest.approx(haversine_km(SPOTS["west"], SPOTS[other]), rel=0.01)


def test_places_that_are_not_shown_are_counted():
    rows = [(user, f"p{number}", number) for user in "abc" for number in range(50)]
    figure = plots.places_map(catalog_of(log_of(rows, {"p7": (35.7, 139.7)})))
    assert figure.legends[0].get_title().get_text().startswith("Not shown: 1 of 50 places")
