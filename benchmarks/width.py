"""Every feature, through Python and the command line, against a floor from the same run. Prints a Markdown table.

The logs are synthetic cities with a seed that nothing was tuned on. Times are CPU seconds, but for serving, which is
the median latency in milliseconds. Training is one epoch. The floors:

  read, prepare   `pandas.read_csv` plus `to_datetime`
  fit, evaluate, recommend
                  as many calls of the model's traced graph on one ready batch, its compilation included
  export          `tf.saved_model.save` and `load` of the traced signatures
  serve           a bare Python gRPC server on a do-nothing SavedModel
  compare         the fit and evaluate floors, for each of its two seeds
  report          drawing as many one-line Matplotlib figures as SVG
  a command       the sum of the floors of what it does, plus importing the libraries that it cannot do without

example: python -m benchmarks.width --rows 20000 200000
"""

import io
import json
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
from benchmarks.harness import cost_of, dlan, in_own_process, parser_for, write_city
from dlan_tf.data.preparing.training_windows import TrainingWindows
from dlan_tf.inference.ranker import Ranker
from dlan_tf.inference.requests import Requests, in_batches
from dlan_tf.inference.signatures import SIGNATURES, padded

REPORT_FIGURES = 10
ONE_EPOCH = ("--set", "epochs=1")

Row = tuple[str, str, float, float]


def seconds(work: Callable[[], Any]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def pace(call: Callable[[], Any]) -> Callable[[float], float]:
    """The seconds of any number of calls: the first, which compiles, and the rest as quick as the next ten."""
    first, later = seconds(call), seconds(lambda: [call() for _ in range(10)]) / 10
    return lambda calls: first + (calls - 1) * later


def floors(log: Path, check_ins: pd.DataFrame, data: Any) -> dict[str, float]:
    model = dlan_tf.DLAN(data.catalog)
    model.compile()
    model.build_optimizer()
    windows, queries = TrainingWindows(data.encoded, data.split.train), data.held_out["test"]
    step, batch = tf.function(model.train_step, autograph=False), tf.nest.map_structure(tf.constant, windows.batch(0))
    held_out = next(queries.batches(model.query_batch))
    request = padded(next(in_batches(Requests(check_ins, None, "UTC"), model.query_batch)), "serving_default")
    request = {name: tf.constant(values) for name, values in request.items()}
    ranker, folder = Ranker(model), str(log.parent / "floor")

    def export() -> None:
        root, functions = tf.Module(), {name: ranker.function(name) for name in SIGNATURES}
        root.state = [list(functions["filtered"].variables), list(ranker.tables.values())]
        tf.saved_model.save(root, folder, functions)
        tf.saved_model.load(folder)

    def draw() -> None:
        figure = Figure()
        figure.subplots().plot(range(24))
        figure.savefig(io.BytesIO(), format="svg")

    fit, rank = pace(lambda: step(batch).numpy()), pace(lambda: model.outcomes(*held_out)["rank"].numpy())
    recommend = pace(lambda: Ranker.of(model).function("serving_default")(**request))
    return {
        "read": seconds(lambda: pd.to_datetime(pd.read_csv(log)["timestamp"])),
        "fit": fit(windows.steps),
        "both fits": fit(1.5 * windows.steps),  # the second has half the rows
        "evaluate": rank(len(queries) / model.query_batch),
        "scoring": rank(4 * len(queries) / model.query_batch),  # two parts, with and without the query time
        "export": seconds(export),
        "recommend": recommend(check_ins["user_id"].nunique() / model.query_batch),
        "report": pace(draw)(REPORT_FIGURES),
        **{
            library: cost_of(sys.executable, "-c", f"import {library}").cpu_seconds
            for library in ("pandas", "pandas, matplotlib.figure", "keras")
        },
    }


def measure(folder: Path) -> Iterator[Row]:
    log, run, base = folder / "log.csv", folder / "run", folder / "models"
    check_ins = dlan_tf.read_checkins(log)
    data = dlan_tf.prepare(check_ins)
    floor = floors(log, check_ins, data)
    model = dlan_tf.DLAN(data.catalog)
    model.compile()
    yield "read", "Python", seconds(lambda: dlan_tf.read_checkins(log)), floor["read"]
    yield "prepare", "Python", seconds(lambda: dlan_tf.prepare(check_ins)), floor["read"]
    yield "fit", "Python", seconds(lambda: model.fit(data.train, verbose=0)), floor["fit"]
    yield "evaluate", "Python", seconds(lambda: dlan_tf.evaluate(model, data.test)), floor["evaluate"]
    yield "recommend", "Python", seconds(lambda: dlan_tf.recommend(model, check_ins)), floor["recommend"]
    yield "export", "Python", seconds(lambda: dlan_tf.export_saved_model(model, base)), floor["export"]
    model.save(saved := folder / "model.keras")

    start, scoring = floor["keras"] + floor["read"], floor["scoring"]
    commands = {
        "read": (("data", log), floor["pandas"] + floor["read"]),
        "fit": (("train", log, "--out", run, *ONE_EPOCH), start + floor["both fits"] + scoring),
        "evaluate": (("evaluate", saved, log), start + scoring),
        "recommend": (("recommend", run, log), start + floor["recommend"]),
        "export": (("export", run, base), floor["keras"] + floor["export"]),
        "report": (("report", run), floor["pandas, matplotlib.figure"] + floor["report"]),
        "compare": (
            ("compare", log, "--out", folder / "table", "--models", "dlan", "--seeds", 2, *ONE_EPOCH),
            start + 2 * (floor["fit"] + scoring),
        ),
    }
    for feature, (arguments, least) in commands.items():
        yield feature, "command", dlan(*arguments).cpu_seconds, least
    yield "report", "Python", seconds(lambda: dlan_tf.report(run)), floor["report"]
    options = {"models": ["dlan"], "settings": {"epochs": 1}, "progress": False}
    yield "compare", "Python", seconds(lambda: dlan_tf.compare(log, folder / "one", **options)), floor["fit"] + scoring
    latency = json.loads(cost_of(sys.executable, "-m", "benchmarks.serving", base, log, "--turns", 10).output)[
        "latency"
    ]
    for name, interface in (("grpc", "gRPC"), ("rest", "REST"), ("client", "Client")):
        yield "serve", interface, latency[name]["p50_ms"], latency["bare"]["p50_ms"]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[20_000, 200_000])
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
