"""Show what is read from a log of check-ins, and which rows are skipped.

example: dlan data visits.csv --column poi_id=shop
"""

import argparse
import json

from dlan_tf.cli.data_options import DATA_HELP, add_data_options, read_data


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    from dlan_tf.data.summary import format_summary

    summary = read_data(args.data, args, warn=False).attrs["summary"]
    print(json.dumps(summary, indent=2) if args.json else format_summary(summary))
