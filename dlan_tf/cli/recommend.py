"""Recommend next places for every user in a file of check-ins.

HISTORY needs users, places and times, but no coordinates. The result is CSV on stdout, or the file that --out names.

example: dlan recommend run visits.csv --k 5 --at now --near 40.74,-73.99 --radius-km 2
"""

import argparse
import sys
from pathlib import Path

from dlan_tf.cli.data_options import DATA_HELP, add_data_options, read_history_data


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder or a .keras file")
    parser.add_argument("history", metavar="HISTORY", help=DATA_HELP)
    parser.add_argument("--k", metavar="N", type=int, default=10, help="places for each user (default: 10)")
    parser.add_argument(
        "--at", metavar="TIME", help='when the next visit happens, or "now"; in --time-zone or the main zone'
    )
    parser.add_argument("--user", metavar="ID", action="append", help="answer only this user; may be repeated")
    parser.add_argument("--out", metavar="FILE", type=Path, help="a new .csv or .parquet file")
    parser.add_argument(
        "--explain", action="store_true", help="add why: revisit or discovery, the visits that weigh most, the distance"
    )
    filters = parser.add_argument_group("filters")
    filters.add_argument(
        "--near", metavar="LAT,LON", type=lambda text: text.split(","), help="in the south, write --near=-33.9,151.2"
    )
    filters.add_argument("--radius-km", metavar="KM", type=float, default=0.0, help="only places this close to --near")
    filters.add_argument("--category", default="", help="only places of this category")
    filters.add_argument("--exclude-visited", action="store_true", help="only places that are new to the user")
    filters.add_argument("--exclude", metavar="ID", action="append", default=[], help="not this place; may be repeated")
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    from dlan_tf.inference.requests import Filters, unix_seconds

    filters = Filters(args.near, args.radius_km, args.category, args.exclude_visited, args.exclude)

    from dlan_tf.inference.explain import times_as_text
    from dlan_tf.inference.recommend import recommend_in_parts
    from dlan_tf.inference.tables import write_csv, write_file
    from dlan_tf.models.saving import load_model
    from dlan_tf.progress import Progress

    model = load_model(args.run)
    history = read_history_data(args.history, args, model.catalog)
    at = unix_seconds(args.at, args.time_zone or model.catalog.main_zone)
    frames = recommend_in_parts(model, history, args.k, at, filters, args.user, Progress(), args.explain)
    if args.explain and not (args.out and args.out.suffix.lower() == ".parquet"):
        frames = map(times_as_text, frames)
    if args.out:
        write_file(frames, args.out)
    else:
        write_csv(frames, sys.stdout)
