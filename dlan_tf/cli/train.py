"""Train a model, and score it on held-out check-ins.

Writes RUN/model.keras, RUN/metrics.json and each held-out query's outcome. If it is stopped or killed, the same
command goes on from its last checkpoint, which is kept in RUN.unfinished until the run is whole. A model that has
diverged, or is worse than the one it is --from, is not saved, and the exit status is 3.

example: dlan train visits.csv --out run
"""

import argparse
import sys
from pathlib import Path

from dlan_tf.cli.printing import print_metrics
from dlan_tf.cli.start_up import load_tensorflow
from dlan_tf.cli.train_options import add_train_options, read_training_data
from dlan_tf.training.cluster import PRECISIONS, STRATEGIES, XLA_CHOICES, read_cluster


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="RUN", type=Path, required=True, help="a new folder for the run")
    parser.add_argument(
        "--model",
        metavar="NAME",
        help="dlan (the default), dlan-paper, an ablation, a baseline, or package.module:Class",
    )
    parser.add_argument("--seed", metavar="N", type=int, default=0, help="(default: 0)")
    parser.add_argument(
        "--from",
        dest="from_run",
        metavar="OLD_RUN",
        help="fine-tune a run, and DATA is the whole current log; or `starter`, which other cities have taught",
    )
    parser.add_argument(
        "--new-city", action="store_true", help="with --from: DATA is another log, split like a new one"
    )
    parser.add_argument(
        "--no-fit",
        dest="fit",
        action="store_false",
        help="with --from: new places and statistics, and the same weights",
    )
    parser.add_argument(
        "--allow-log-changes",
        action="store_true",
        help="with --from: go on though the log lacks most of the earlier one, or its places or hours have moved",
    )
    add_train_options(parser, needs_data=False)
    group = parser.add_argument_group("devices and checkpoints")
    group.add_argument(
        "--strategy",
        choices=STRATEGIES,
        default="auto",
        help="(default: multi-worker if TF_CONFIG is set, mirrored if there are several GPUs, else one-device)",
    )
    group.add_argument(
        "--precision", choices=PRECISIONS, default="auto", help="(default: mixed on a GPU with tensor cores)"
    )
    group.add_argument("--xla", choices=XLA_CHOICES, default="auto", help="(default: if Keras allows it, and it pays)")
    group.add_argument(
        "--checkpoint-every",
        metavar="SECONDS",
        type=float,
        help="0 for every step (default: 10, or longer if writing would take over 2%% of the time)",
    )
    group.add_argument("--tensorboard", metavar="DIR", type=Path, help="write TensorBoard logs there")


def run(args: argparse.Namespace) -> None:
    from dlan_tf.progress import Progress
    from dlan_tf.runs.folder import check_free

    if read_cluster(args.strategy):
        from dlan_tf.training.devices import choose_devices

        # Workers must meet before TensorFlow reads any data set, and one that is refused must tell the others.
        with choose_devices(args.strategy, args.precision, Progress()).together():
            shared = read_training_data(args, warn=False)
    else:
        check_free(args.out)
        shared = read_training_data(args, warn=False)

    load_tensorflow()
    from dlan_tf.runs.training.train import train

    names = ["out", "model", "seed", "from_run", "new_city", "fit", "allow_log_changes"]
    names += ["strategy", "precision", "xla", "checkpoint_every", "tensorboard"]
    result = train(**shared, **{name: getattr(args, name) for name in names})
    print_metrics(result.metrics)
    print(f"Saved {args.out}" if result.folder else f"The chief has saved {args.out}", file=sys.stderr)
