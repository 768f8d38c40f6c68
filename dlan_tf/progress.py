"""Progress goes to stderr, so that stdout holds results alone."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


class Progress:
    """Bars and one-line notes. Where stderr is a file, a bar appears only on long work, and is redrawn seldom."""

    def __init__(self, shown: bool = True) -> None:
        self.shown = shown

    def bar(self, label: str, total: int, unit: str, items: Iterable[Any] | None = None, done: int = 0) -> tqdm:
        seconds = 0.2 if sys.stderr.isatty() or "ipykernel" in sys.modules else 10
        return tqdm(
            items,
            label,
            total,
            leave=False,
            unit=unit,
            initial=done,
            mininterval=seconds,
            delay=seconds,
            disable=not self.shown,
        )

    def note(self, text: str) -> None:
        if self.shown:
            tqdm.write(text, file=sys.stderr)


SILENT = Progress(shown=False)
