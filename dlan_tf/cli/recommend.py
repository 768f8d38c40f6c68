"""Recommend next places for every user in a file of check-ins.

HISTORY needs users, places and times, but no coordinates. The result is CSV on stdout, or the file that --out names.

example: dlan recommend run visits.csv --k 5 --at now --near 40.74,-73.99 --accuracy-m 500
"""

import argparse
import sys
from pathlib import Path

from dlan_tf.cli.data_options import DATA_HELP, add_data_options, read_history_data
from dlan_tf.cli.start_up import load_tensorflow
from dlan_tf.cli.train_options import add_listings, add_own_model, add_request_options, read_listings_option
from dlan_tf.inference.arguments import ARGUMENTS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder or a .keras file")
    parser.add_argument("history", metavar="HISTORY", help=DATA_HELP)
    parser.add_argument(
        "--at", metavar="TIME", help='when the next visit happens, or "now"; in --time-zone or the main zone'
    )
    parser.add_argument("--user", metavar="ID", action="append", help="answer only this user; may be repeated")
    parser.add_argument("--out", metavar="FILE", type=Path, help="a new .csv or .parquet file")
    parser.add_argument(
        "--explain", action="store_true", help="add why: a reason in words, the visits that weigh most, the distance"
    )
    add_listings(parser)
    add_own_model(parser)
    add_request_options(parser, "the request", ARGUMENTS)
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    arguments = {name: getattr(args, name) for name in ARGUMENTS}
    for name, value in arguments.items():
        if value is not None:  # before TensorFlow is loaded
            ARGUMENTS[name].fields(name, value)

    load_tensorflow()
    from dlan_tf.inference.explain import times_as_text
    from dlan_tf.inference.recommend import checked_requests, recommend_in_parts
    from dlan_tf.inference.tables import write_csv, write_file
    from dlan_tf.models.saving import load_model
    from dlan_tf.progress import Progress

    model = load_model(args.run, args.model).served(read_listings_option(args))
    history = read_history_data(args.history, args, model.catalog)
    zone = None if (args.time_zone or "").lower() == "local" else args.time_zone
    requests = checked_requests(model.catalog, history, args.user, zone, at=args.at, **arguments)
    frames = recommend_in_parts(model, requests, args.explain, Progress())
    if args.explain and not (args.out and args.out.suffix.lower() == ".parquet"):
        frames = map(times_as_text, frames)
    if args.out:
        write_file(frames, args.out)
    else:
        write_csv(frames, sys.stdout)
