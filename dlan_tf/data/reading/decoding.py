"""From blocks of bytes to blocks of text, with every line ending as a line feed."""

import codecs
import io
import itertools
import json
from collections.abc import Iterator

import chardetng_py

from dlan_tf.errors import InputError

_GUESSED_FROM = 1 << 20
# By these names a browser means Windows's supersets, and Python does not.
_WINDOWS_CODECS = {"Shift_JIS": "cp932", "EUC-KR": "cp949"}


class Text:
    """Only what is not Unicode is guessed at, as Firefox does it. `encoding` is the one in use so far."""

    def __init__(self, first: bytes, others: Iterator[bytes], encoding: str | None, source: str) -> None:
        self.encoding, self._may_guess = encoding or json.detect_encoding(first), not encoding
        self._first, self._others, self._source = first, others, source

    def __iter__(self) -> Iterator[str]:
        try:
            if "\0" in self._first[:64].decode(self.encoding, "ignore"):
                raise InputError(
                    f"{self._source}: not a text or Parquet file. Save it as CSV, or add its compression's suffix."
                )
            texts = self._decoded()
            yield from filter(None, itertools.chain([next(texts).removeprefix("\N{BYTE ORDER MARK}")], texts))
        except (LookupError, UnicodeError) as error:
            raise InputError(
                f"{self._source}: cannot be read as {self.encoding} ({error}). Pass the right --encoding."
            ) from None

    def _decoded(self) -> Iterator[str]:
        decoder, endings = codecs.getincrementaldecoder(self.encoding)(), io.IncrementalNewlineDecoder(None, True)
        for block, following in itertools.pairwise(itertools.chain([self._first], self._others, [None])):
            assert block is not None
            try:
                text = decoder.decode(block, following is None)
            except UnicodeError:
                if not self._may_guess:
                    raise
                block = decoder.getstate()[0] + block
                head = block[:_GUESSED_FROM].rpartition(b"\n")[0] or block[:_GUESSED_FROM]
                guess = chardetng_py.detect(head, allow_utf8=not head.isascii())
                self.encoding = _WINDOWS_CODECS.get(guess, guess)
                decoder = codecs.getincrementaldecoder(self.encoding)()
                text = decoder.decode(block, following is None)
            self._may_guess &= text.isascii()
            yield endings.decode(text, following is None)
