"""See the whole job work on a synthetic city: train, evaluate, export, and ask over gRPC.

It needs no download. Without --out, it leaves nothing behind.

example: dlan demo --out demo
"""

import argparse
import tempfile
from pathlib import Path

from dlan_tf.cli.printing import print_metrics
from dlan_tf.cli.start_up import load_tensorflow


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", type=Path, help="a new folder for the check-ins, run, export and map")


def run(args: argparse.Namespace) -> None:
    from dlan_tf.runs.folder import check_free

    if args.out:
        check_free(args.out)
        args.out.mkdir(exist_ok=True)
        _demo(args.out)
        print(f"\nIts map is {args.out / 'map.png'}. To serve again: dlan serve {args.out / 'models' / 'dlan'}")
    else:
        with tempfile.TemporaryDirectory() as folder:
            _demo(Path(folder))
        print("\nWith --out DIR, the run, the export and a map of that list are kept.")


def _demo(folder: Path) -> None:
    load_tensorflow()
    import dlan_tf
    from dlan_tf.data.synthetic import synthetic_city
    from dlan_tf.export.server import Server
    from dlan_tf.inference.places import describe_places

    check_ins = synthetic_city()
    check_ins.to_csv(folder / "check_ins.csv", index=False)
    places = check_ins.drop_duplicates("poi_id").drop(columns=["user_id", "timestamp"])
    places[places["category"] != "Home"].to_csv(folder / "listings.csv", index=False)
    print(f"1. Training on {len(check_ins):,} check-ins of a synthetic city", flush=True)
    result = dlan_tf.train(folder / "check_ins.csv", folder / "run", listings=folder / "listings.csv")
    print("\n2. Accuracy on the latest check-ins, which were held out")
    print_metrics(result.metrics)
    print("\n3. Exporting for TF Serving", flush=True)
    version = dlan_tf.export_saved_model(result.model, folder / "models" / "dlan", result.metrics)

    last = check_ins.loc[check_ins["timestamp"].idxmax()]
    history = check_ins[check_ins["user_id"] == last["user_id"]]
    columns = ["rank", "poi_id", "name", "category", "score"]
    at, near = int(last["timestamp"].timestamp()) + 7200, (last["latitude"], last["longitude"])
    questions = {
        f"4. Asking over gRPC where {last['user_id']} goes two hours after {last['name']}": {},
        "5. And for somewhere new around there, at most two of a kind": {
            "near": near,
            "accuracy_m": 500,
            "exclude_visited": True,
            "max_per_category": 2,
        },
    }
    with Server(version.parent, port=0, rest_port=None) as server, dlan_tf.Client(server.address) as client:
        for question, arguments in questions.items():
            answer = describe_places(result.model.catalog, client.recommend(history, k=5, at=at, **arguments))
            print(f"\n{question}\n{answer[columns].to_string(index=False, float_format='{:.3f}'.format)}")
    dlan_tf.plots.history_map(result.model, history, answer, near=near, accuracy_m=500).savefig(folder / "map.png")
