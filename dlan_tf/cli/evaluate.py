"""Score a trained model on the rows of a log that it has not learned from.

Every check-in after the model's training rows is a query. Earlier rows of DATA serve as the users' histories.

example: dlan evaluate run visits_with_next_month.csv
"""

import argparse
import json

from dlan_tf.cli.data_options import DATA_HELP, add_data_options, read_history_data
from dlan_tf.cli.printing import print_metrics
from dlan_tf.cli.train_options import add_listings, add_max_queries, read_listings_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder or a .keras file")
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_listings(parser)
    add_max_queries(parser)
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    from dlan_tf.evaluation.evaluate import score_parts, unlearned_queries
    from dlan_tf.evaluation.metrics import summarize_parts
    from dlan_tf.evaluation.uses import score_uses
    from dlan_tf.models.saving import load_model
    from dlan_tf.progress import Progress

    model = load_model(args.run).served(read_listings_option(args))
    check_ins = read_history_data(args.data, args, model.catalog)
    queries = {"test": unlearned_queries(model, check_ins)}
    metrics = summarize_parts(score_parts(model, queries, args.max_queries, Progress()))
    metrics["uses"] = score_uses(model, queries["test"])
    metrics["left_out_queries"] = {"test": queries["test"].left_out}
    if args.json:
        print(json.dumps(metrics, indent=2))
    else:
        print_metrics(metrics)
