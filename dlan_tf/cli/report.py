"""Write one HTML page that shows whether a run's model is any good.

It has the metrics beside the counting baselines, plots, the data's summary and a map, and it opens offline. It names no
user, and shows no private place, unless --trails is given. Prints the page's path.

example: dlan report run --out report.html
"""

import argparse
from pathlib import Path

import dlan_tf
from dlan_tf.cli.data_options import add_data_options, read_history_data
from dlan_tf.cli.train_options import add_own_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=Path, help="a run folder")
    parser.add_argument("--out", metavar="FILE", type=Path, help="where to write (default: RUN/report.html)")
    parser.add_argument("--trails", metavar="DATA", help="also map some users' trails from this log; it shows homes")
    parser.add_argument("--user", metavar="ID", action="append", help="whose trail; may be repeated (default: two)")
    add_own_model(parser)
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    from dlan_tf.runs.folder import load_run
    from dlan_tf.runs.reporting.report import catalog_of_run, report

    finished, trails = load_run(args.run), None
    if args.model is not None:
        finished.model = dlan_tf.load_model(args.run, args.model)
    if args.trails is not None:
        trails = read_history_data(args.trails, args, catalog_of_run(finished))
    print(report(finished, args.out, trails=trails, users=args.user))
