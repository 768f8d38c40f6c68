"""Export a model for TF Serving, as the next version in a base folder.

example: dlan export run models/dlan
"""

import argparse
from pathlib import Path

from dlan_tf.cli.data_options import add_table_options
from dlan_tf.cli.start_up import load_tensorflow
from dlan_tf.cli.train_options import add_listings, add_own_model, read_listings_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=Path, help="a run folder or a .keras file")
    parser.add_argument("base", metavar="BASE", type=Path, help="the folder of numbered versions")
    add_listings(parser)
    add_own_model(parser)
    add_table_options(parser)


def run(args: argparse.Namespace) -> None:
    load_tensorflow()
    from dlan_tf.export.writer import export_saved_model
    from dlan_tf.models.saving import load_model
    from dlan_tf.runs.folder import load_run

    metrics = load_run(args.run).metrics if args.run.is_dir() else None
    model, listings = load_model(args.run, args.model), read_listings_option(args, beside_log=False)
    print(export_saved_model(model, args.base, metrics, listings=listings))
