"""One HTML page that shows whether a run's model is any good. It opens offline, and holds no script."""

import base64
import io
import os
import warnings
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from dlan_tf import plots
from dlan_tf.data.columns import TIME, USER
from dlan_tf.data.preparing import stored_catalog
from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.data.preparing.windows import WINDOW
from dlan_tf.data.reading.history import read_history
from dlan_tf.data.reading.skipping import REASONS
from dlan_tf.errors import InputError
from dlan_tf.evaluation.plots.maps import shared_places
from dlan_tf.models import MODEL_FILE
from dlan_tf.runs.folder import Run, load_run
from dlan_tf.runs.reporting.tables import HEADINGS, compare_with_counting, held_out_rows
from dlan_tf.writing import written_whole

REPORT_FILE = "report.html"
DEFAULT_TRAILS, MOST_TRAILS = 2, 20
TOP_PLACES = 10
# How a report begins, and so how an earlier one is told from a file that must not be replaced.
_OPENING = b"<!doctype html>\n<!-- A report of dlan-tf -->"
# Text stays text, so the browser finds a font for any script, and a salt makes the same run give the same page.
_SVG: Any = {"svg.fonttype": "none", "svg.hashsalt": "dlan", "svg.image_inline": True}


def report(
    run: Run | str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    trails: Any = None,
    users: Iterable[str] | None = None,
) -> Path:
    """Writes a run's report, and returns its path.

    Every figure comes from the run's stored held-out predictions. By default the page names no user, and shows no
    private place.

    Args:
        run: What `train` returned, or its folder.
        out: The file; by default `report.html` in the run's folder. Only an earlier report is ever replaced.
        trails: Check-ins, in any form that `read_checkins` takes. The page then also shows some of these users'
            trails and recommendations, **and so their homes**.
        users: Whose trails, at most 20. By default, two users with a history of middling length.
    """
    if not isinstance(run, Run | str | os.PathLike):
        raise InputError(f"give a run from `train`, or its folder. Received: {type(run).__name__}.")
    run = run if isinstance(run, Run) else load_run(run)
    if "test" not in run.metrics:
        raise InputError("this run is the starter as it is, with no figures to report. Train with a longer log first.")
    path = _destination(run, out)
    if users is not None and trails is None:
        raise InputError("users (--user) chooses whose trails to show. Give their check-ins too, with --trails DATA.")
    catalog = catalog_of_run(run)
    people = [] if trails is None else _people(run, catalog, trails, users)

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("report.html.jinja").render(_contents(run, catalog), people=people)
    path.parent.mkdir(parents=True, exist_ok=True)
    with written_whole(path) as draft:
        draft.write_bytes(page.encode(errors="replace"))
    return path


def _destination(run: Run, out: str | os.PathLike[str] | None) -> Path:
    if out is not None:
        path = Path(out)
    elif run.folder is not None:
        path = run.folder / REPORT_FILE
    else:
        raise InputError('this run has no folder to put its report in. Give a file, as in out="report.html".')
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(_OPENING)) == _OPENING:
                return path
    if path.exists():
        raise InputError(f"{path} exists and is not a report, so it is left alone. Give --out a new file's name.")
    return path


def catalog_of_run(run: Run) -> Catalog:
    """Read from the model's file without Keras, which takes longer to load than the page takes to draw."""
    if run.folder is None:
        return run.model.catalog
    file = run.folder / MODEL_FILE
    try:
        return Catalog.from_stored(stored_catalog.read(file))
    except (OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{file}: missing or damaged. Give the --out folder of `dlan train`.") from error


def _contents(run: Run, catalog: Catalog) -> dict[str, Any]:
    metrics, places = run.metrics, shared_places(catalog)
    test = run.predictions[run.predictions["part"] == "test"]
    charts = (plots.accuracy_by_hour, plots.accuracy_by_history, plots.calibration) if len(test) else ()
    pictures = {chart.__name__: _picture(chart(run)) for chart in charts}
    if metrics["epochs"]:
        pictures["learning_curves"] = _picture(plots.learning_curves(run))
    if len(places):
        pictures["places_map"] = _picture(plots.places_map(catalog))
    return {
        "run": metrics,
        "headings": HEADINGS,
        "rows": held_out_rows(run.predictions, metrics["uses_query_time"]),
        "comparison": compare_with_counting(test, metrics["model"]),
        "test": {
            "queries": len(test),
            "users": test[USER].nunique(),
            "first": test[TIME].min(),
            "last": test[TIME].max(),
            "first_visits": test["first_visit"].mean(),
            "unreachable": test["rank"].isna().mean(),
        },
        "pictures": pictures,
        "reasons": {reason: words for reason, (words, *_) in REASONS.items()},
        "places": {"all": len(catalog), "shared": len(places), "top": _records(places.head(TOP_PLACES).reset_index())},
        "window": WINDOW,
    }


def _people(run: Run, catalog: Catalog, trails: Any, users: Iterable[str] | None) -> list[dict[str, Any]]:
    check_ins = read_history(trails, catalog).frame()
    counts = check_ins[USER].value_counts().sort_index().sort_values(kind="stable")
    if users is None:
        users = counts.index[(len(counts) - 1) // 2 :][:DEFAULT_TRAILS]
    chosen = list(dict.fromkeys(map(str, users if pd.api.types.is_list_like(users) else [users])))
    if not 1 <= len(chosen) <= MOST_TRAILS:
        raise InputError(f"a report shows the trails of 1 to {MOST_TRAILS} users. Received: {len(chosen):,}.")
    for user in chosen:
        if user not in counts.index:
            raise InputError(f'user "{user}" has no check-in among the trails. Check the id.')

    from dlan_tf.inference.recommend import recommend
    from dlan_tf.models.dlan import DefaultDLAN

    people = []
    for user in chosen:
        history = check_ins[check_ins[USER] == user]
        picks = recommend(run.model, history)
        person = {"id": user, "check_ins": len(history), "picks": _records(picks), "attention": None}
        person["map"] = _picture(plots.history_map(catalog, history, picks, listing=False))
        if isinstance(run.model, DefaultDLAN):
            person["attention"] = _picture(plots.attention(run.model, history))
        people.append(person)
    return people


def _records(places: pd.DataFrame) -> list[dict[str, Any]]:
    return [{"name": "", "category": ""} | row.dropna().to_dict() for _, row in places.iterrows()]


def _picture(figure: Figure) -> str:
    """An address for `<img>`, in which a browser runs and fetches nothing."""
    buffer = io.BytesIO()
    with mpl.rc_context(_SVG), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="svg", dpi=180, metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
