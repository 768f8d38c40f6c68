"""A comparison's results as tables, in Markdown and LaTeX."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from dlan_tf.evaluation.metrics import WITHOUT_TIME
from dlan_tf.metrics import METRICS
from dlan_tf.runs.comparing.results import DECIDING_METRIC, Results
from dlan_tf.writing import write_text

# Each table under its caption.
Tables = Mapping[str, pd.DataFrame]


def heading(metric: str) -> str:
    return metric.upper().replace("ACC", "Acc")


def _row(label: str, result: Mapping[str, Any], part: str, metrics: Sequence[str]) -> dict[str, str]:
    row = {"Model": label, "Uses query time": "yes" if result["uses_query_time"] else "no"}
    for name in metrics:
        low, high = result["intervals"][part][name]
        row[heading(name)] = f"{result[part][name]:.3f} ± {(high - low) / 2:.3f}"
    test = result["paired_test"][part]
    if test["against"] == label:
        row |= {"Difference": "", "p": ""}
    else:
        p_value = test["holm_p_value"]
        row |= {"Difference": f"{test['difference']:+.3f}", "p": "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"}
    return row | {"Training (s)": f"{result['training_seconds']:,.0f}", "Parameters": f"{result['parameters']:,}"}


def tables_of(results: Results, metrics: Sequence[str] = METRICS) -> dict[str, pd.DataFrame]:
    """The test part with the query time given, and, if any model uses it, with it withheld."""
    parts = {"test": "given"}
    if any(result["uses_query_time"] for result in results.values()):
        parts[f"test{WITHOUT_TIME}"] = "withheld"
    first, tables = next(iter(results.values())), {}
    seeds = len(first["seeds"])
    for part, time in parts.items():
        caption = (
            f"{first[part]['queries']:,} test queries of the protocol {first['protocol']}, with the query time {time}; "
            f"{'the history is the training rows and the own trajectory; ' * (first['history'] != 'all')}"
            f"{f'means of {seeds} seeds' if seeds > 1 else 'one seed'}. ± is half of a 95% interval over users. "
            f"Difference is in {heading(DECIDING_METRIC)}, from {first['paired_test'][part]['against']}, "
            "and p is its paired test's, with Holm's adjustment."
        )
        tables[caption] = pd.DataFrame([_row(label, result, part, metrics) for label, result in results.items()])
    return tables


def to_markdown(tables: Tables) -> str:
    """The columns line up, so that it also reads well in a terminal."""
    texts = []
    for caption, table in tables.items():
        widths = [max(3, len(name), *map(len, table[name])) for name in table]
        rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
        lines = [
            f"| {' | '.join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])} |\n"
            for row in [list(table), rule, *table.to_numpy().tolist()]
        ]
        texts.append(f"{caption}\n\n{''.join(lines)}")
    return "\n".join(texts)


def to_latex(tables: Tables) -> str:
    """Needs the package booktabs."""
    text = "\n".join(
        table.to_latex(
            index=False,
            escape=True,
            column_format="l" + "r" * (table.shape[1] - 1),
            caption=caption.replace("%", r"\%").replace("_", r"\_"),
        )
        for caption, table in tables.items()
    )
    return text.replace("±", r"$\pm$").replace("<", "$<$")


def write_tables(tables: Tables, stem: Path) -> None:
    write_text(stem.with_suffix(".md"), to_markdown(tables))
    write_text(stem.with_suffix(".tex"), to_latex(tables))
