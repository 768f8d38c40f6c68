"""Files that are whole or absent."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

DRAFT_PREFIX = ".draft-"


@contextmanager
def written_whole(file: Path) -> Iterator[Path]:
    """Gives a path aside, which takes the file's place once it is written."""
    with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=file.parent) as aside:
        yield Path(aside, file.name)
        Path(aside, file.name).replace(file)


def write_text(file: Path, text: str) -> None:
    with written_whole(file) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(file: Path, value: Any) -> None:
    write_text(file, json.dumps(value, indent=2) + "\n")
