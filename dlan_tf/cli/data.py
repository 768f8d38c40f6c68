"""Show what is read from a log of check-ins or from listings, and which rows are skipped.

example: dlan data visits.csv --column poi_id=shop
"""

import argparse
import json

from dlan_tf.cli.data_options import DATA_HELP, add_data_options, read_data, read_listings_data
from dlan_tf.data.columns import LISTINGS_PREFIX
from dlan_tf.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", nargs="?", help=DATA_HELP)
    parser.add_argument("--listings", metavar="FILE", help="the places on offer; DATA may then be left out")
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    from dlan_tf.data.summary import format_listings_summary, format_summary

    if args.data is None:
        _check_listings_alone(args)
    listings = read_listings_data(args.listings, args, warn=False) if args.listings else None
    summary, texts = {}, []
    if args.data is not None:
        summary = read_data(args.data, args, warn=False, places=args.places or listings).summary
        texts.append(format_summary(summary))
    if listings is not None:
        summary["listings"] = listings.attrs["summary"]
        texts.append(format_listings_summary(summary["listings"]))
    print(json.dumps(summary, indent=2) if args.json else "\n\n".join(texts))


def _check_listings_alone(args: argparse.Namespace) -> None:
    if not args.listings:
        raise InputError("give DATA, --listings FILE, or both. See `dlan data --help`.")
    for name, header in args.column:
        if not name.startswith(LISTINGS_PREFIX):
            raise InputError(f'--column {name} is for DATA. Pass --column {LISTINGS_PREFIX}{name}="{header}".')
    if args.time_zone or args.time_format or args.places:
        raise InputError("--time-zone, --time-format and --places are for DATA. Give it, or leave them out.")
