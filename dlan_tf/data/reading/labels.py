"""Names and categories. A place has one category, though a source may give it a list of them."""

import json
import re
from collections import Counter

import numpy as np
import pyarrow as pa

from dlan_tf.data.columns import CATEGORY, LABELS
from dlan_tf.data.reading import headers, values
from dlan_tf.data.reading.raw import Rows

# An item of a list as Python, NumPy or DuckDB prints it.
_ITEM = re.compile(r"""'((?:[^'\\]|\\.)*)'|"([^"]*)"|([^,\s][^,]*)""")


def read_labels(rows: Rows) -> dict[str, pa.ChunkedArray]:
    columns = {name: rows.column(name) for name in LABELS if name in rows.headers}
    if CATEGORY in columns:
        columns[CATEGORY] = _one_category(columns[CATEGORY], rows)
    return {name: values.labels(column) for name, column in columns.items()}


def _one_category(column: pa.ChunkedArray, rows: Rows) -> pa.ChunkedArray:
    """Tags have no order, so the commonest one stands for a place. Of any other list, the first does."""
    header = rows.headers[CATEGORY]
    are_tags, are_paths = headers.holds_tags(header), headers.holds_paths(header)
    codes, texts = values.codes(values.filled(column))
    lists = [_items(text.strip(), are_tags, are_paths) for text in texts.tolist()]
    if are_tags and any(len(tags) > 1 for tags in lists):
        counts: Counter[str] = Counter()
        for tags, count in zip(lists, np.bincount(codes).tolist(), strict=True):
            counts.update(dict.fromkeys(tags, count))
        lists = [sorted(tags, key=lambda tag: (-counts[tag], tag)) for tags in lists]
        rows.notes.append(f'"{header}" holds lists of tags; each place has its commonest tag as its category')
    chosen = [items[0] if items else "" for items in lists]
    if are_paths:
        chosen = [path.rpartition(">")[2] for path in chosen]
    return pa.chunked_array([pa.array(chosen, pa.large_string()).take(codes)])


def _items(text: str, are_tags: bool, are_paths: bool) -> list[str]:
    if re.fullmatch(r"(?s)\[.*\]" if are_tags or are_paths else r"""(?s)\[(['"].*)?\]""", text):
        try:
            items = [item for item in json.loads(text) if isinstance(item, str)]
        except (ValueError, RecursionError):
            items = ["".join(groups).replace("\\'", "'") for groups in _ITEM.findall(text[1:-1])]
    else:
        items = re.split("[,;|]", text) if are_tags else [text]
    return [item.strip() for item in items if item.strip()]
