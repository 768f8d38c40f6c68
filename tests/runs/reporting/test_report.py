import base64
import dataclasses
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import dlan_tf
from dlan_tf import InputError
from dlan_tf.cli.main import main
from dlan_tf.runs.folder import Run

MARKUP = "<script>alert(1)</script>"


def variant(run, predictions=None, metrics=None, **catalog):
    """An unsaved copy. Its stand-in for a model has a catalog alone, so nothing could be scored with it."""
    changed = Run(run.metrics | (metrics or {}), run.predictions if predictions is None else predictions)
    changed.model = SimpleNamespace(catalog=dataclasses.replace(run.model.catalog, **catalog))
    return changed


def words(path):
    """The page and its pictures, without the bytes of rasters."""
    page = path.read_text(encoding="utf-8")
    pictures = [base64.b64decode(data).decode() for data in re.findall(r"svg\+xml;base64,([^\"]+)", page)]
    return re.sub(r"base64,[^\"]+", "", "".join([page, *pictures]))


def test_the_command_needs_no_tensorflow_and_names_no_user(small_run, small_city, tmp_path):
    folder = shutil.copytree(small_run.folder, tmp_path / "run")
    script = "import sys; from dlan_tf.cli.main import main; main(); sys.exit('tensorflow' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, "report", folder], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, f"{folder / 'report.html'}\n", "")
    text = words(folder / "report.html")
    assert text.count("<img") == 5
    assert f"{small_run.metrics['test']['mrr@20']:.3f}".removeprefix("0") in text
    assert not set(re.findall(r"\w+", text)) & set(small_city["user_id"])


def test_private_places_stay_out_under_any_protocol(small_run, tmp_path):
    catalog = small_run.model.catalog
    frequented = np.zeros(len(catalog), bool)
    names = pd.Index([f"Place {number}." for number in range(len(catalog))])
    changes = {"metrics": {"protocol": "paper"}, "names": names, "public": len(catalog), "ranks_all": True}
    assert "there is no map" in words(
        dlan_tf.report(variant(small_run, frequented=frequented, **changes), tmp_path / "page.html")
    )
    run = variant(small_run, frequented=np.arange(len(catalog)) == 0, **changes)
    assert re.findall(r"Place \d+\.", words(dlan_tf.report(run, tmp_path / "page.html"))) == ["Place 0."]


@pytest.mark.parametrize(("rank", "verdict"), [(0, "It beats counting"), (1, "Counting does better"), (None, "cannot")])
def test_the_verdict_follows_the_evidence(rank, verdict, small_run, tmp_path):
    predictions = small_run.predictions.filter(regex="^(?!rank_(?!without))")
    predictions = predictions.assign(rank_markov=predictions["rank"].fillna(0) if rank is None else rank)
    page = words(dlan_tf.report(variant(small_run, predictions), tmp_path / "page.html"))
    assert verdict in re.search(r'class="verdict.*?<b>(.*?)</b>', page, re.DOTALL)[1]


def test_a_run_with_no_queries_and_no_epochs_claims_nothing(small_run, tmp_path):
    run = variant(small_run, small_run.predictions.head(0), {"epochs": []})
    page = words(dlan_tf.report(run, tmp_path / "page.html"))
    assert "says nothing of accuracy" in page and "Acc@" not in page and not re.search(r"\bnan\b", page)


def test_only_a_report_is_replaced(small_run, tmp_path):
    notes = tmp_path / "notes.html"
    notes.write_text("<!doctype html>\nmine")
    for taken in (notes, tmp_path):
        with pytest.raises(InputError, match="is not a report"):
            dlan_tf.report(small_run, taken)
    assert notes.read_text() == "<!doctype html>\nmine"


def test_bad_requests_get_one_line(small_run, small_city, tmp_path, capsys):
    small_city.to_csv(tmp_path / "log.csv", index=False)
    damaged = shutil.copytree(small_run.folder, tmp_path / "damaged")
    (damaged / "model.keras").write_text("cut short")
    for arguments, cause in [
        ([tmp_path], "not a finished run"),
        ([damaged], "missing or damaged"),
        ([small_run.folder, "--user", "u1"], "--trails DATA"),
        ([small_run.folder, "--trails", tmp_path / "log.csv", "--user", "nobody"], '"nobody" has no check-in'),
    ]:
        assert main(["report", *map(str, arguments), "--out", str(tmp_path / "page.html")]) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert cause in line
    assert not (tmp_path / "page.html").exists()


def test_in_a_browser_the_page_is_quiet_fits_and_keeps_text_as_text(small_run, small_city, tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("no chromium on PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    names = pd.Index([MARKUP, "W" * 300, "東京駅 $x^$", *small_run.model.catalog.names[3:]])
    data = small_run.metrics["data"] | {"notes": [MARKUP]}
    named = dlan_tf.report(variant(small_run, metrics={"data": data}, names=names), tmp_path / "named.html")
    history = small_city.head(30).assign(user_id=MARKUP, poi_id=[MARKUP, "東京駅 $x^$"] * 15, name="", category="")
    trails = dlan_tf.report(small_run, tmp_path / "trails.html", trails=history)

    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
        page, events = browser.new_context(offline=True).new_page(), []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happened: events.append(happened))
        page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
        for path, pictures, where in ((named, 5, "#places"), (trails, 7, "h3")):
            page.goto(path.as_uri())
            assert events == [path.as_uri()]
            events.clear()
            assert MARKUP in page.inner_text(where) and page.locator("script").count() == 0
            assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == pictures
            assert ("their homes" in page.inner_text("header")) == (path == trails)
            for width in (1280, 340):
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") == width
