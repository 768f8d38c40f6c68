"""Serve a SavedModel with TF Serving's gRPC and REST protocol.

Serves the newest version in BASE, and picks up new ones as they appear. Ctrl-C or SIGTERM stops it.

example: dlan serve models/dlan --port 8500 --rest-port 8501
"""

import argparse
import logging
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from dlan_tf.cli.start_up import load_tensorflow
from dlan_tf.memory import reuse_freed_memory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("base", metavar="BASE", type=Path, help="the folder of numbered versions")
    parser.add_argument("--port", type=int, default=8500, help="for gRPC; 0 picks a free one (default: %(default)s)")
    parser.add_argument(
        "--rest-port", metavar="PORT", type=int, default=8501, help="for REST, likewise (default: %(default)s)"
    )
    parser.add_argument("--no-rest", action="store_true", help="serve gRPC only")
    parser.add_argument("--name", default="dlan", help="the model's name in requests (default: %(default)s)")
    parser.add_argument(
        "--host", default="127.0.0.1", help="0.0.0.0 lets in anyone who can reach this machine (default: %(default)s)"
    )
    parser.add_argument(
        "--keep", metavar="N", type=int, default=1, help="serve the newest N versions (default: %(default)s)"
    )
    parser.add_argument(
        "--rest-timeout",
        metavar="SECONDS",
        type=float,
        default=30,
        help="how long a REST request may take to arrive and to get its turn (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        reuse_freed_memory()
        load_tensorflow()
        from dlan_tf.export.server import Server

        rest_port = None if args.no_rest else args.rest_port
        # A small request takes the GIL a dozen times, and by default waits 5 ms each time for a large one to let go.
        sys.setswitchinterval(0.0005)
        options = {"keep": args.keep, "rest_timeout_seconds": args.rest_timeout}
        with Server(args.base, args.name, args.host, args.port, rest_port, **options) as server:
            _log_version_changes()
            rest = f", REST {server.rest_url}" if server.rest_url else ""
            print(f"Serving {args.name} version {server.versions[-1]}: gRPC {server.address}{rest}", flush=True)
            # Short sleeps, since a signal that lands on one of gRPC's threads does not wake this one.
            while True:
                time.sleep(0.2)


def _log_version_changes() -> None:
    logger = logging.getLogger("dlan_tf.export")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
