import io
import itertools
from xml.etree import ElementTree

import matplotlib as mpl
import pandas as pd
import pytest
from matplotlib.colors import to_hex

import dlan_tf
from dlan_tf import InputError, plots
from dlan_tf.evaluation.plots.style import BLUE, ORANGE
from tests.logs import catalog_of, log_of

FORMULA = r"$\frac{$ Bar"
LOG = log_of([(user, f"p{number}", number) for user in "abc" for number in range(12)])


def picks(poi_ids, user="a"):
    return pd.DataFrame({"user_id": user, "rank": range(1, len(poi_ids) + 1), "poi_id": poi_ids, "score": 0.05})


def drawn_text(figure):
    buffer = io.BytesIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(buffer, format="svg")
    return "\n".join(ElementTree.fromstring(buffer.getvalue()).itertext())


def test_new_places_are_told_from_revisits():
    figure = plots.history_map(catalog_of(LOG), LOG.head(3), picks(["p1", "p9"]), listing=False)
    assert [to_hex(pin.get_facecolor()) for pin in figure.axes[0].collections[-2:]] == [BLUE, ORANGE]


def test_numbers_in_one_building_do_not_cover_each_other():
    log = LOG.assign(latitude=40.7, longitude=-74.0)
    figure = plots.history_map(catalog_of(log), log, picks([f"p{number}" for number in range(12)]), listing=False)
    figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in figure.axes[0].texts if text.get_text().isdigit()]
    assert len(boxes) == 10
    assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))


def test_a_recommendation_in_another_city_gets_its_own_panel():
    log = log_of([("a", "here", 0), *((user, "there", 0) for user in "bcd")], {"there": (35.7, 139.7)})
    figure = plots.history_map(catalog_of(log), log, picks(["here", "there"]), listing=False)
    assert sorted([text.get_text() for text in axes.texts[1:]] for axes in figure.axes) == [["1"], ["2"]]


def test_ids_stay_text_and_a_place_without_a_position_says_so():
    history = LOG.head(3).assign(user_id="$a^$", poi_id=["p0", FORMULA, "x\x01y"])
    text = drawn_text(plots.history_map(catalog_of(LOG), history, picks([FORMULA, "x\x01y", "lost"], "$a^$")))
    assert all(words in text for words in (FORMULA, "x y", "Where $a^$ goes next", "lost (no position)"))


def test_attention_shows_the_scores_of_the_revisits(small_run):
    history = log_of([("u", FORMULA, 0), ("u", "other", 1), ("u", FORMULA, 2)])
    score = dlan_tf.recommend(small_run.model, history, k=1000).set_index("poi_id")["score"][FORMULA]
    figure = plots.attention(small_run.model, history)
    assert f"{FORMULA}: {score:.1%}" in drawn_text(figure)
    assert figure.axes[0].lines[0].get_ydata().sum() == pytest.approx(1, abs=1e-3)


def test_one_user_must_be_meant():
    both = pd.concat([picks(["p1"]), picks(["p2"], "b")])
    with pytest.raises(InputError, match='Choose one, as in user="a"'):
        plots.history_map(catalog_of(LOG), LOG, both)
    with pytest.raises(InputError, match='no recommendations of user "z"'):
        plots.history_map(catalog_of(LOG), LOG, both, user="z")
    assert "p2" in drawn_text(plots.history_map(catalog_of(LOG), LOG.head(0), both, user="b"))
