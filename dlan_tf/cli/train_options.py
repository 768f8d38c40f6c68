"""The options of every command that trains."""

import argparse

from dlan_tf.cli.data_options import DATA_HELP, add_data_options
from dlan_tf.data.preparing.protocols import PROTOCOLS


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


def add_train_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    parser.add_argument("--protocol", choices=PROTOCOLS, default="time", help="how to split (default: time)")
    parser.add_argument(
        "--split-at",
        type=lambda text: text.split(","),
        metavar="T1,T2",
        help="where validation and test begin, in UTC unless they name a zone (default: after 80%% and 90%% of rows)",
    )
    add_settings(parser)
    add_max_queries(parser)
    add_data_options(parser)
