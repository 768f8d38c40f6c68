"""Train several models on one split, and compare them with error bars.

Writes DIR/results.json, DIR/table.md, DIR/table.tex and DIR/plot.png, and for a sweep DIR/sweep.png. Run it again
after an interruption, or with more models or seeds, and it trains only what is missing. If a model fails, the others'
results are written and the exit status is 1.

example: dlan compare visits.csv --out comparison --models dlan,dlan:friends=2,stan,markov --seeds 3
"""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from dlan_tf.cli.start_up import load_tensorflow
from dlan_tf.cli.train_options import add_train_options, key_and_value, read_training_data
from dlan_tf.errors import InputError

if TYPE_CHECKING:
    from dlan_tf.runs.comparing.compare import Comparison


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _sweep(text: str) -> tuple[str, list[str]]:
    key, values = key_and_value(text)
    return key, _items(values)


def add_folder_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", type=Path, required=True, help="a new folder, or one to go on with")
    parser.add_argument("--seeds", metavar="N", type=int, default=1, help="train each model N times (default: 1)")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_folder_options(parser)
    parser.add_argument(
        "--models",
        metavar="A,B",
        type=_items,
        help="names, variants such as dlan:friends=2, or module:Class (default: all; dlan-paper in a sweep)",
    )
    parser.add_argument(
        "--sweep", metavar="KEY=V1,V2", type=_sweep, action="append", help="a row for each value, as in d=10,20,30"
    )
    parser.add_argument("--against", metavar="ROW", help="test the others against it (default: the best on validation)")
    add_train_options(parser)


def print_comparison(comparison: "Comparison", out: Path) -> None:
    print(comparison, end="")
    print(f"Saved {out}", file=sys.stderr)
    for label, error in comparison.failures.items():
        print(f"dlan: {label} failed, and the same command will try it again. {error[:300]}", file=sys.stderr)
    if comparison.failures:
        sys.exit(1)


def run(args: argparse.Namespace) -> None:
    load_tensorflow()
    from dlan_tf.runs.comparing.compare import compare

    sweep, *more = args.sweep or [None]
    if more:
        raise InputError("--sweep takes one setting at a time. Run the command once for each.")
    options = {name: getattr(args, name) for name in ("out", "models", "seeds", "against")}
    print_comparison(compare(**read_training_data(args), **options, sweep=sweep), args.out)
