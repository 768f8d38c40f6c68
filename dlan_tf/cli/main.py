"""Runs the commands. Turns bad input into one line and exit status 2, or 3 for a model that is not saved.

A command is a module here. Its docstring is its help and ends with an example; `add_arguments(parser)` declares
its options, and `run(args)` imports what it needs and does the work, so that `--help` stays quick.
"""

import argparse
import gc
import importlib
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import dlan_tf
from dlan_tf.cli.start_up import claim_process
from dlan_tf.errors import InputError, NotSaved

COMMANDS = ["demo", "data", "train", "evaluate", "recommend", "report", "compare", "study", "export", "serve"]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="dlan", description=dlan_tf.__doc__, epilog="example: dlan demo")
    parser.add_argument("--version", action="version", version=dlan_tf.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(f"dlan_tf.cli.{name}")
        description = module.__doc__ or ""
        command = commands.add_parser(
            name,
            help=description.partition("\n")[0],
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        command.set_defaults(command=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    try:
        args = build_parser().parse_args(argv)
        args.command(args)
    except BrokenPipeError:
        return 141
    except (InputError, OSError) as error:
        print("dlan:", *str(error).split(), file=sys.stderr)
        return 3 if isinstance(error, NotSaved) else 2
    except KeyboardInterrupt:
        print("dlan: interrupted.", file=sys.stderr)
        return 130
    return 0


def console() -> NoReturn:
    claim_process()
    warnings.formatwarning = lambda message, *_, **__: f"dlan: warning: {message}\n"
    status = main()
    gc.freeze()  # or Python would search all of TensorFlow for garbage on its way out
    sys.exit(status)
