"""Train a model, and score it on held-out check-ins.

Writes RUN/model.keras, RUN/metrics.json and each held-out query's outcome.

example: dlan train visits.csv --out run
"""

import argparse
import sys
from pathlib import Path

from dlan_tf.cli.data_options import read_data
from dlan_tf.cli.printing import print_metrics
from dlan_tf.cli.train_options import add_train_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="RUN", type=Path, required=True, help="a new folder for the run")
    parser.add_argument("--model", metavar="NAME", help="dlan (the default), dlan-paper, an ablation or a baseline")
    parser.add_argument("--seed", metavar="N", type=int, default=0, help="(default: 0)")
    parser.add_argument(
        "--from",
        dest="from_run",
        metavar="OLD_RUN",
        type=Path,
        help="carry on from a run; DATA is the whole current log",
    )
    add_train_options(parser)


def run(args: argparse.Namespace) -> None:
    from dlan_tf.data.summary import format_summary
    from dlan_tf.runs.folder import check_free

    check_free(args.out)
    check_ins = read_data(args.data, args)
    print(format_summary(check_ins.attrs["summary"]), file=sys.stderr)

    from dlan_tf.runs.train import train

    names = ("model", "protocol", "seed", "split_at", "from_run", "max_queries")
    result = train(check_ins, args.out, settings=dict(args.set), **{name: getattr(args, name) for name in names})
    print_metrics(result.metrics)
    print(f"Saved {args.out}", file=sys.stderr)
