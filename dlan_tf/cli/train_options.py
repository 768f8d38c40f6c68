"""The options of every command that trains."""

import argparse
import sys
from collections.abc import Iterable
from typing import Any

from dlan_tf.cli.data_options import DATA_HELP, add_data_options, read_data, read_listings_data
from dlan_tf.data.columns import SPLIT
from dlan_tf.data.preparing.protocols import HISTORIES, PROTOCOLS
from dlan_tf.inference.arguments import ARGUMENTS


def key_and_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f'"{text}" is not KEY=VALUE, as in epochs=5')
    return key.strip(), value.strip()


def add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=key_and_value,
        metavar="KEY=VALUE",
        help="a model setting, such as epochs=5; may be repeated",
    )


def add_max_queries(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max-queries",
        type=int,
        metavar="N",
        help="score a sample of at most N queries of a part; 0 for all (default: 50,000, or fewer in a huge catalog)",
    )


def add_own_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", metavar="MODULE:CLASS", help="import this class, if the run's model is your own")


def add_request_options(parser: argparse.ArgumentParser, title: str, names: Iterable[str]) -> None:
    group = parser.add_argument_group(title, "Repeat an option for a list. In the south, write --near=-33.9,151.2.")
    for name in names:
        argument = ARGUMENTS[name]
        group.add_argument(f"--{name.replace('_', '-')}", help=argument.help.replace("_", "-"), **argument.option)


def add_listings(parser: argparse.ArgumentParser, words: str = "today's places, in place of the run's own") -> None:
    parser.add_argument("--listings", metavar="FILE", help=words)


def read_listings_option(args: argparse.Namespace, beside_log: bool = True) -> Any:
    """The clean listings, if any, whose summary goes to stderr."""
    from dlan_tf.data.summary import format_listings_summary

    if args.listings is None:
        return None
    listings = read_listings_data(args.listings, args, warn=False, beside_log=beside_log)
    print(format_listings_summary(listings.attrs["summary"]), file=sys.stderr)
    return listings


def read_training_data(args: argparse.Namespace, warn: bool = True) -> dict[str, Any]:
    """The arguments that `train` and `compare` share. Without --places, the listings give the log its coordinates."""
    listings = read_listings_option(args)
    places = listings if args.places is None else args.places
    own_split = {name: getattr(args, name) for name in ("split_column", "validation", "test")}
    check_ins = None if args.data is None else read_data(args.data, args, warn, places=places, **own_split)
    names = ("protocol", "split_at", "history", "min_visitors", "private_categories", "max_queries")
    options = {name: getattr(args, name) for name in names}
    options["split_column"] = SPLIT if any(value is not None for value in own_split.values()) else None
    return options | {"check_ins": check_ins, "listings": listings, "settings": dict(args.set)}


def add_train_options(parser: argparse.ArgumentParser, needs_data: bool = True) -> None:
    parser.add_argument("data", metavar="DATA", nargs=None if needs_data else "?", help=DATA_HELP)
    parser.add_argument("--protocol", choices=PROTOCOLS, default="time", help="how to split (default: time)")
    parser.add_argument(
        "--split-at",
        type=lambda text: text.split(","),
        metavar="T1,T2",
        help="where validation and test begin, in UTC unless they name a zone (default: after 80%% and 90%% of rows)",
    )
    parser.add_argument("--split-column", metavar="HEADER", help="a split of your own: train, validation or test")
    parser.add_argument(
        "--validation", metavar="FILE", help="with --test, the same as files; DATA is the training part"
    )
    parser.add_argument("--test", metavar="FILE", help="see --validation")
    parser.add_argument(
        "--history",
        choices=HISTORIES,
        default="all",
        help="what a held-out query sees: all earlier rows (the default), or the training rows and its trajectory",
    )
    add_listings(parser, "the places on offer: these, and no others, are recommended")
    parser.add_argument(
        "--min-visitors",
        type=int,
        metavar="N",
        help="a place is public with N visitors of at most five visits each, or ten of any kind (default: 3)",
    )
    parser.add_argument(
        "--private-category",
        dest="private_categories",
        action="append",
        default=[],
        metavar="NAME",
        help="its places are private, like homes; may be repeated",
    )
    add_settings(parser)
    add_max_queries(parser)
    add_data_options(parser)
