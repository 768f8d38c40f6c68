"""Redo the DLAN paper's Tables 1 to 3 and Figures 2 and 3 for one city.

Trains 24 models under the protocol `paper`, and writes DIR/table1.md to table3.md, the same in LaTeX, DIR/figure2.png,
DIR/figure3.png and DIR/results.json. It goes on after an interruption, and shares its runs with `dlan compare`.

example: dlan study foursquare_nyc --city nyc --out study
"""

import argparse

from dlan_tf.cli.compare import add_folder_options, print_comparison
from dlan_tf.cli.data_options import DATA_HELP, add_data_options, read_data
from dlan_tf.cli.start_up import load_tensorflow
from dlan_tf.cli.train_options import add_max_queries, add_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    add_folder_options(parser)
    parser.add_argument("--city", choices=("nyc", "tky"), help="set the paper's printed figures beside the measured")
    add_settings(parser)
    add_max_queries(parser)
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    load_tensorflow()
    from dlan_tf.runs.comparing.study import study

    options = {name: getattr(args, name) for name in ("city", "seeds", "max_queries")}
    print_comparison(study(read_data(args.data, args), args.out, settings=dict(args.set), **options), args.out)
