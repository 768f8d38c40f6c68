"""From anything that a caller may give as a table to its rows."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from dlan_tf.data.check_ins import CheckIns
from dlan_tf.data.reading import files, tfds_source
from dlan_tf.data.reading.frames import from_frame
from dlan_tf.data.reading.headers import Wanted
from dlan_tf.data.reading.own_split import SplitSources, joined
from dlan_tf.data.reading.raw import Rows, gathered
from dlan_tf.errors import InputError


def read_rows(source: Any, wanted: Wanted, encoding: str | None, beside: Any = None) -> Rows:
    """`beside` is another source, which is no part of this one though it may lie in the same folder."""
    if isinstance(source, SplitSources):
        return joined({name: read_rows(part, wanted, encoding, beside) for name, part in source._asdict().items()})
    if isinstance(source, pd.DataFrame | CheckIns):
        part = from_frame(source.frame() if isinstance(source, CheckIns) else source, wanted)
    elif tfds_source.is_dataset(source):
        part = tfds_source.from_dataset(source, wanted)
    elif not isinstance(source, str | os.PathLike):
        raise InputError(
            f"give a path, a DataFrame, a TFDS name or a tf.data.Dataset. Received: {type(source).__name__}."
        )
    elif _is_tfds_name(source):
        part = tfds_source.from_dataset(tfds_source.load(str(source)), wanted, str(source))
    else:
        found, ignored = files.find_files(os.fspath(source)), _files_of(beside)
        found = [path for path in found if path.resolve() not in ignored] or found
        name = str(found[0]) if len(found) == 1 else os.fspath(source)
        parts = gathered(part for path in found for part in files.read_file(path, wanted, encoding))
        if not parts:
            raise no_rows(name)
        return Rows(name, parts, wanted.prefix)
    return Rows(part.source, [part], wanted.prefix)


def no_rows(source: str) -> InputError:
    return InputError(f"{source}: has no rows. Give a table with rows in it.")


def _is_tfds_name(source: Any) -> bool:
    return isinstance(source, str) and tfds_source.is_tfds_name(source) and not Path(source).is_file()


def _files_of(source: Any) -> set[Path]:
    if not isinstance(source, str | os.PathLike) or _is_tfds_name(source):
        return set()
    return {path.resolve() for path in files.find_files(os.fspath(source))}
