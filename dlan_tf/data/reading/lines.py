"""The lines of a text, and the limit on their length."""

from collections.abc import Iterator

from dlan_tf.errors import InputError

MAX_ROW = 1_000_000


def too_long(source: str, where: str) -> InputError:
    return InputError(f"{source}: {where} is over {MAX_ROW:,} characters long. Shorten it, or remove it.")


def check_lengths(text: str, source: str) -> None:
    start = 0
    while len(text) - start > MAX_ROW:
        end = text.rfind("\n", start, start + MAX_ROW + 1)
        if end < 0:
            raise too_long(source, f"line {text.count(chr(10), 0, start) + 1}")
        start = end + 1


def split(text: str) -> Iterator[str]:
    """Holds a megabyte of lines at a time."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + MAX_ROW) + 1 or len(text)
        yield from text[start:end].removesuffix("\n").split("\n")
        start = end
