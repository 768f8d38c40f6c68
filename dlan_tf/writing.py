"""Files and folders that are whole or absent."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

DRAFT_PREFIX = ".draft-"


@contextmanager
def draft_in(folder: Path, name: str) -> Iterator[Path]:
    """A hidden path for a file or a folder. Unless it is published, it is removed."""
    with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=folder) as aside:
        yield Path(aside, name)


def publish(draft: Path, target: Path) -> Path:
    """Puts a draft in the place of a file, an empty folder or nothing. Its bytes reach the disk before its name."""
    for file in filter(Path.is_file, [draft, *draft.rglob("*")]):
        with file.open("r+b") as stream:
            os.fsync(stream.fileno())
    # Windows renames nothing onto a folder, even an empty one.
    with suppress(OSError):
        target.rmdir()
    return draft.replace(target)


@contextmanager
def written_whole(file: Path) -> Iterator[Path]:
    with draft_in(file.parent, file.name) as draft:
        yield draft
        publish(draft, file)


def write_text(file: Path, text: str) -> None:
    with written_whole(file) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(file: Path, value: Any) -> None:
    write_text(file, json.dumps(value, indent=2) + "\n")
