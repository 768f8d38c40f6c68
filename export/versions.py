"""Finds the versions in a base folder, as TF Serving does."""

import os
import re
from pathlib import Path

# TF Serving reads a folder's name as an int64, so `00000123` is version 123.
_VERSION_NAME = re.compile(r"[0-9]{1,18}")


def version_folders(base: str | os.PathLike[str]) -> dict[int, Path]:
    """The folder of each version, oldest first. A base that does not exist has none."""
    found = (path for path in Path(base).glob("*") if _VERSION_NAME.fullmatch(path.name) and path.is_dir())
    return dict(sorted((int(path.name), path) for path in found))


def versions_in(base: str | os.PathLike[str]) -> list[int]:
    """The version numbers, oldest first."""
    return list(version_folders(base))
