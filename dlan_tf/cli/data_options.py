"""The options of every command that reads check-ins."""

import argparse
import functools
import warnings
from typing import TYPE_CHECKING, Any

from dlan_tf.data.columns import FIELDS, LISTINGS_PREFIX
from dlan_tf.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from dlan_tf.data.check_ins import CheckIns

DATA_HELP = "a file, folder or pattern of check-ins, or a TFDS name such as foursquare_nyc"


def _field_and_header(text: str) -> tuple[str, str]:
    name, equals, header = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f'"{text}" is not FIELD=HEADER, as in poi_id=shop')
    return name.strip(), header


def add_table_options(parser: argparse.ArgumentParser) -> Any:
    """Those for any table, listings included. Returns their group."""
    group = parser.add_argument_group("reading the data")
    group.add_argument(
        "--column",
        action="append",
        default=[],
        type=_field_and_header,
        metavar="FIELD=HEADER",
        help=f"the header of a field that is not recognised; may be repeated. Fields: {', '.join(FIELDS)}, "
        "geometry. Write places.FIELD or listings.FIELD for a header of that table",
    )
    group.add_argument("--encoding", metavar="NAME", help="of a text file, as in cp1250 (default: detected)")
    group.add_argument(
        "--max-skipped", type=float, metavar="SHARE", help="stop if more of the rows are unusable (default: 0.2)"
    )
    return group


def add_data_options(parser: argparse.ArgumentParser) -> None:
    group = add_table_options(parser)
    group.add_argument(
        "--time-zone",
        metavar="ZONE",
        help="of times that state none (default: local at each place); `local` also overrides a stated one",
    )
    group.add_argument("--time-format", metavar="FORMAT", help='as in "%%d/%%m/%%Y %%H:%%M" (default: detected)')
    group.add_argument("--places", metavar="FILE", help="each place's coordinates, and perhaps its category and name")


def read_data(source: Any, args: argparse.Namespace, warn: bool = True, **kwargs: Any) -> "CheckIns":
    """A command that prints the whole summary needs no warning of skipped rows."""
    from dlan_tf.data.reading.reader import SkippedRowsWarning, read_checkins

    columns = {name: header for name, header in args.column if not name.startswith(LISTINGS_PREFIX)}
    if len(columns) < len(dict(args.column)) and not getattr(args, "listings", None):
        raise InputError(
            f"--column {LISTINGS_PREFIX}FIELD is for listings. Give them with --listings, or leave it out."
        )
    options = _given(args, "time_zone", "time_format", "places", "encoding", "max_skipped")
    options["as_frame"] = False
    with warnings.catch_warnings(action=None if warn else "ignore", category=SkippedRowsWarning):
        return read_checkins(source, columns=columns, **(options | kwargs))


def read_listings_data(
    source: Any, args: argparse.Namespace, warn: bool = True, beside_log: bool = True
) -> "pd.DataFrame":
    """`beside_log` leaves the `--column`s with no prefix to the log."""
    from dlan_tf.data.reading.listings import read_listings
    from dlan_tf.data.reading.reader import SkippedRowsWarning

    columns = {name: header for name, header in args.column if name.startswith(LISTINGS_PREFIX) or not beside_log}
    with warnings.catch_warnings(action=None if warn else "ignore", category=SkippedRowsWarning):
        return read_listings(source, columns=columns, **_given(args, "encoding", "max_skipped"))


def _given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def read_history_data(source: Any, args: argparse.Namespace, catalog: Any) -> "CheckIns":
    from dlan_tf.data.reading.history import read_history

    return read_history(source, catalog, functools.partial(read_data, args=args))
