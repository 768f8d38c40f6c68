"""Score a trained model on the rows of a log that it has not learned from.

Every check-in after the model's training rows is a query. Earlier rows of DATA serve as the users' histories.

example: dlan evaluate run visits_with_next_month.csv
"""

import argparse
import json

from dlan_tf.cli.data_options import DATA_HELP, add_data_options, read_history_data
from dlan_tf.cli.printing import print_metrics
from dlan_tf.cli.start_up import load_tensorflow
from dlan_tf.cli.train_options import (
    add_listings,
    add_max_queries,
    add_own_model,
    add_request_options,
    read_listings_option,
)
from dlan_tf.inference.arguments import FILTERS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder or a .keras file")
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--against", metavar="RUN2", help="score it on the same rows, and give the paired difference")
    parser.add_argument("--since", metavar="TIME", help="only rows from then on; in UTC unless it names a zone")
    parser.add_argument(
        "--metric", metavar="NAME@K", action="append", help="acc, mrr, ndcg or coverage, as in ndcg@5; may be repeated"
    )
    add_listings(parser)
    add_own_model(parser)
    add_request_options(parser, "filters; a visit that they rule out is no query", FILTERS)
    add_max_queries(parser)
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    load_tensorflow()
    from dlan_tf.data.reading.times import parse_time
    from dlan_tf.evaluation.evaluate import evaluate_log
    from dlan_tf.evaluation.questions import Question
    from dlan_tf.models.saving import load_model
    from dlan_tf.progress import Progress

    question = Question(args.metric, **{name: getattr(args, name) for name in FILTERS})
    since, listings = None if args.since is None else parse_time(args.since, "UTC"), read_listings_option(args)
    model, others = load_model(args.run, args.model), [] if args.against is None else [load_model(args.against)]
    if listings is not None:
        model, *others = (each.served(listings) for each in (model, *others))
    check_ins = read_history_data(args.data, args, model.catalog)
    metrics = evaluate_log(model, check_ins, next(iter(others), None), since, question, args.max_queries, Progress())
    if args.json:
        print(json.dumps(metrics, indent=2))
    else:
        print_metrics(metrics)
