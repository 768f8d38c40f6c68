"""Results as text."""

from collections.abc import Mapping
from typing import Any


def _with_interval(ends: Mapping[str, float]) -> str:
    return "{mean:.3f} ({low:.3f}-{high:.3f})".format(**ends)


def print_metrics(metrics: Mapping[str, Any]) -> None:
    """A line for each entry that holds the metrics of some queries, then a run's breakdown."""
    parts = {
        part: values
        for part, values in metrics.items()
        if part.startswith(("validation", "test")) and values["queries"]
    }
    if not parts:
        print("No check-in was held out, so there are no metrics.")
        return
    if "describes" in metrics:
        print(f"These figures describe {metrics['describes']}.")
    widths = {name: max(len(name), 7) for name in next(iter(parts.values())) if "@" in name}
    print(f"{'':26}{'queries':>8}", *(name.rjust(width) for name, width in widths.items()))
    for part, values in parts.items():
        print(f"{part:26}{values['queries']:>8,}", *(f"{values[name]:{width}.3f}" for name, width in widths.items()))
    for name, other in (("gate", "the earlier model"), ("against", "the other")):
        if found := metrics.get(name):
            change = "{difference:+.3f} (95% interval {low:+.3f} to {high:+.3f}) on {queries:,} queries".format(**found)
            print(f"\nmrr@20 {found['mean']:.3f}, against {found['against']:.3f} for {other}: {change}")
    if metrics.get("uses"):
        print(f"\n{'uses, on a test sample':26} queries  metric  model (95% interval)  counting  coverage@10")
        for use, row in metrics["uses"].items():
            own, rule = row["model"], row["counting"]
            cells = f"{row['queries']:>8,}  {row['metric']:8}{_with_interval(own):22}{rule['mean']:<10.3f}"
            print(f"{use:26}{cells}{own['coverage@10']:.1%} against {rule['coverage@10']:.1%}")
    if "breakdown" in metrics:
        names = f"{metrics['model']:21} best counting baseline: {metrics['best_counter']}"
        print(f"\n{'test mrr@20 (95% interval)':26}{'queries':>8}  {names}")
        for group, row in metrics["breakdown"].items():
            both = (_with_interval(row[who]["mrr@20"]) for who in ("model", "counter"))
            print(f"{group:26}{row['queries']:>8,}  {'   '.join(both)}")
