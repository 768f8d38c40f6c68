"""Names and categories. A place has one category, though a source may give it a list of them."""

import json
import re
from collections import Counter

from dlan_tf.data import disk
from dlan_tf.data.columns import CATEGORY, LABELS
from dlan_tf.data.reading import headers, values
from dlan_tf.data.reading.coded import Coded
from dlan_tf.data.reading.raw import Rows

# An item of a list as Python, NumPy or DuckDB prints it.
_ITEM = re.compile(r"""'((?:[^'\\]|\\.)*)'|"([^"]*)"|([^,\s][^,]*)""")


def read_labels(rows: Rows) -> dict[str, Coded]:
    return {name: read_label(rows, name) for name in LABELS if name in rows.headers}


def read_label(rows: Rows, name: str) -> Coded:
    column = rows.coded(name)
    texts = _one_category(column, rows) if name == CATEGORY else column.texts.to_pylist()
    return column.renamed([*map(values.label, texts)])


def _one_category(column: Coded, rows: Rows) -> list[str]:
    """Tags have no order, so the commonest one stands for a place. Of any other list, the first does."""
    header = rows.headers[CATEGORY]
    are_tags, are_paths = headers.holds_tags(header), headers.holds_paths(header)
    lists = [_items(text.strip(), are_tags, are_paths) for text in column.texts.to_pylist()]
    if are_tags and any(len(tags) > 1 for tags in lists):
        counts: Counter[str] = Counter()
        for tags, count in zip(lists, disk.counts(column.codes, len(lists)).tolist(), strict=True):
            counts.update(dict.fromkeys(tags, count))
        lists = [sorted(tags, key=lambda tag: (-counts[tag], tag)) for tags in lists]
        rows.notes.append(f'"{header}" holds lists of tags; each place has its commonest tag as its category')
    chosen = [items[0] if items else "" for items in lists]
    return [path.rpartition(">")[2] for path in chosen] if are_paths else chosen


def _items(text: str, are_tags: bool, are_paths: bool) -> list[str]:
    if re.fullmatch(r"(?s)\[.*\]" if are_tags or are_paths else r"""(?s)\[(['"].*)?\]""", text):
        try:
            items = [item for item in json.loads(text) if isinstance(item, str)]
        except (ValueError, RecursionError):
            items = ["".join(groups).replace("\\'", "'") for groups in _ITEM.findall(text[1:-1])]
    else:
        items = re.split("[,;|]", text) if are_tags else [text]
    return [item.strip() for item in items if item.strip()]
