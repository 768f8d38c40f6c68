"""The lines of a text, and the limit on their length."""

import itertools
from collections.abc import Iterable, Iterator

from dlan_tf.errors import InputError

MAX_ROW = 1_000_000


def too_long(source: str, where: str) -> InputError:
    return InputError(f"{source}: {where} is over {MAX_ROW:,} characters long. Shorten it, or remove it.")


def in_whole_lines(blocks: Iterable[str], source: str) -> Iterator[tuple[str, bool]]:
    """Cuts blocks of text anew, at the ends of lines. Each comes with whether it is the last."""
    rest, lines_above = "", 0
    for block, following in itertools.pairwise(itertools.chain(blocks, [""])):
        text, start = rest + block, 0
        while len(text) - start > MAX_ROW:
            if (end := text.rfind("\n", start, start + MAX_ROW + 1)) < 0:
                raise too_long(source, f"line {lines_above + text.count(chr(10), 0, start) + 1}")
            start = end + 1
        end = text.rfind("\n") + 1 if following else len(text)
        rest, lines_above = text[end:], lines_above + text.count("\n")
        if end:
            yield text[:end], not following


def split(text: str) -> Iterator[str]:
    """Holds a megabyte of lines at a time."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + MAX_ROW) + 1 or len(text)
        yield from text[start:end].removesuffix("\n").split("\n")
        start = end
