"""Every feature, through Python and the command line, against a floor from the same run. Prints a Markdown table.

The logs are synthetic cities with a seed that nothing was tuned on. Times are CPU seconds. Training is one epoch.
The floors:

  read, prepare, listings
                  `pandas.read_csv`, plus `to_datetime` for a log
  fit, compare, night
                  an epoch of a factorised Markov chain in plain NumPy (floors.py)
  evaluate, recommend, position, explain
                  a counting rule in plain NumPy, over the whole catalog (floors.py)
  export          `tf.saved_model.save` and `load` of the traced signatures
  report          drawing as many one-line Matplotlib figures as SVG
  a command       the sum of the floors of what it does, plus importing the libraries that it cannot do without

example: python -m benchmarks.width --rows 20000 100000
"""

import io
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import tensorflow as tf
from matplotlib.figure import Figure

import dlan_tf
from benchmarks import floors
from benchmarks.harness import cost_of, dlan, in_own_process, parser_for, write_city
from dlan_tf.inference.ranker import Ranker
from dlan_tf.inference.signatures import SIGNATURES

REPORT_FIGURES = 10
ONE_EPOCH = ("--set", "epochs=1")

Row = tuple[str, str, float, float]


def seconds(work: Callable[[], Any]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def floors_of(folder: Path, check_ins: pd.DataFrame, data: Any) -> dict[str, float]:
    ranker = Ranker(dlan_tf.DLAN(data.catalog), for_export=True)

    def export() -> None:
        root, functions = tf.Module(), {name: ranker.function(name) for name in SIGNATURES}
        root.state = [list(functions["recommend"].variables), [(table, table.keys) for table in ranker.tables.values()]]
        tf.saved_model.save(root, str(folder / "floor"), functions)
        tf.saved_model.load(str(folder / "floor"))

    def draw() -> None:
        for _ in range(REPORT_FIGURES):
            figure = Figure()
            figure.subplots().plot(range(24))
            figure.savefig(io.BytesIO(), format="svg")

    work = {
        "read": lambda: pd.to_datetime(pd.read_csv(folder / "log.csv")["timestamp"]),
        "listings": lambda: pd.read_csv(folder / "listings.csv"),
        "fit": lambda: floors.fit(check_ins[: data.split.train.sum()]),
        "evaluate": lambda: floors.rank(check_ins, len(data.held_out["test"])),
        "recommend": lambda: floors.rank(check_ins, check_ins["user_id"].nunique()),
        "export": export,
        "report": draw,
    }
    libraries = ("pandas", "pandas, matplotlib.figure", "keras")
    imports = {library: cost_of(sys.executable, "-c", f"import {library}").cpu_seconds for library in libraries}
    return imports | {name: seconds(function) for name, function in work.items()}


def measure(folder: Path) -> Iterator[Row]:
    log, listings, run, base = (folder / name for name in ("log.csv", "listings.csv", "run", "models"))
    check_ins = dlan_tf.read_checkins(log)
    check_ins.drop_duplicates("poi_id").drop(columns=["user_id", "timestamp"]).to_csv(listings, index=False)
    check_ins[: -len(check_ins) // 200].to_csv(yesterday := folder / "yesterday.csv", index=False)
    data, here = dlan_tf.prepare(check_ins), check_ins[["latitude", "longitude"]].iloc[0].tolist()
    floor, model = floors_of(folder, check_ins, data), dlan_tf.DLAN(data.catalog)
    model.compile()
    in_python = {
        "read": (lambda: dlan_tf.read_checkins(log), "read"),
        "listings": (lambda: dlan_tf.read_listings(listings), "listings"),
        "prepare": (lambda: dlan_tf.prepare(check_ins), "read"),
        "fit": (lambda: model.fit(data.train, verbose=0), "fit"),
        "evaluate": (lambda: dlan_tf.evaluate(model, data.test), "evaluate"),
        "recommend": (lambda: dlan_tf.recommend(model, check_ins), "recommend"),
        "position": (lambda: dlan_tf.recommend(model, check_ins, near=here, accuracy_m=50), "recommend"),
        "explain": (lambda: dlan_tf.recommend(model, check_ins, explain=True), "recommend"),
        "export": (lambda: dlan_tf.export_saved_model(model, base), "export"),
    }
    for feature, (work, least) in in_python.items():
        yield feature, "Python", seconds(work), floor[least]
    model.save(saved := folder / "model.keras")

    # A run scores two parts, with the query time and without.
    start, scoring = floor["keras"] + floor["read"], 4 * floor["evaluate"]
    position = f"--near={here[0]},{here[1]}", "--accuracy-m", 50
    commands = {
        "read": (("data", log), floor["pandas"] + floor["read"]),
        "listings": (("data", "--listings", listings), floor["pandas"] + floor["listings"]),
        "fit": (("train", yesterday, "--out", run, *ONE_EPOCH), start + 1.5 * floor["fit"] + scoring),
        "night": (("train", log, "--from", run, "--out", folder / "night"), start + floor["fit"] / 50),
        "starter": (("train", log, "--from", "starter", "--no-fit", "--out", folder / "starter"), start),
        "evaluate": (("evaluate", saved, log), start + scoring),
        "recommend": (("recommend", run, log), start + floor["recommend"]),
        "position": (("recommend", run, log, *position), start + floor["recommend"]),
        "explain": (("recommend", run, log, "--explain"), start + floor["recommend"]),
        "export": (("export", run, base), floor["keras"] + floor["export"]),
        "report": (("report", run), floor["pandas, matplotlib.figure"] + floor["report"]),
        "compare": (
            ("compare", log, "--out", folder / "table", "--models", "dlan", *ONE_EPOCH),
            start + floor["fit"] + scoring,
        ),
    }
    for feature, (arguments, least) in commands.items():
        yield feature, "command", dlan(*arguments).cpu_seconds, least
    yield "report", "Python", seconds(lambda: dlan_tf.report(run)), floor["report"]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[20_000, 100_000])
    print("| rows | feature | through | cost | floor | ratio |\n| --- | --- | --- | --- | --- | --- |")
    for rows in parser.parse_args().rows:
        with tempfile.TemporaryDirectory() as folder:
            in_own_process(write_city, Path(folder, "log.csv"), rows, 7)
            for feature, interface, cost, floor in measure(Path(folder)):
                print(
                    f"| {rows:,} | {feature} | {interface} | {cost:.2f} | {floor:.2f} | {cost / floor:.1f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
