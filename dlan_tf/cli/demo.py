"""See the whole job work on a synthetic city: train, evaluate, export, and ask over gRPC.

It needs no download. Without --out, it leaves nothing behind.

example: dlan demo --out demo
"""

import argparse
import tempfile
from pathlib import Path

from dlan_tf.cli.printing import print_metrics


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", type=Path, help="a new folder for the check-ins, run and export")


def run(args: argparse.Namespace) -> None:
    from dlan_tf.runs.folder import check_free

    if args.out:
        check_free(args.out)
        args.out.mkdir(exist_ok=True)
        _demo(args.out)
        print(f"\nTo serve it again: dlan serve {args.out / 'models' / 'dlan'}")
    else:
        with tempfile.TemporaryDirectory() as folder:
            _demo(Path(folder))


def _demo(folder: Path) -> None:
    import dlan_tf
    from dlan_tf.data.synthetic import synthetic_city
    from dlan_tf.export.server import Server
    from dlan_tf.inference.recommend import describe_places

    check_ins = synthetic_city()
    check_ins.to_csv(folder / "check_ins.csv", index=False)
    print(f"1. Training on {len(check_ins):,} check-ins of a synthetic city", flush=True)
    result = dlan_tf.train(folder / "check_ins.csv", folder / "run")
    print("\n2. Accuracy on the latest check-ins, which were held out")
    print_metrics(result.metrics)
    print("\n3. Exporting for TF Serving", flush=True)
    version = dlan_tf.export_saved_model(result.model, folder / "models" / "dlan", result.metrics)

    last = check_ins.loc[check_ins["timestamp"].idxmax()]
    history = check_ins[check_ins["user_id"] == last["user_id"]]
    with Server(version.parent, port=0, rest_port=None) as server, dlan_tf.Client(server.address) as client:
        print(f"\n4. Asking over gRPC where {last['user_id']} goes two hours after {last['name']}")
        answer = client.recommend(history, k=5, at=int(last["timestamp"].timestamp()) + 7200)
    columns = ["rank", "poi_id", "name", "category", "score"]
    print(describe_places(result.model, answer)[columns].to_string(index=False, float_format="{:.3f}".format))
