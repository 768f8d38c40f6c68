"""Which models a comparison holds. Whatever is wrong with them is refused here, before any training."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from dlan_tf.errors import InputError, check_choice
from dlan_tf.models.registry import MODELS, Model, find_model, label_of, settings_of
from dlan_tf.models.settings import Settings

Sweep = tuple[str, Sequence[Any]]


@dataclasses.dataclass(frozen=True)
class Entry:
    """A row of the table: a model and the changes to its settings. Its label is `dlan`, or `dlan:friends=2:heads=1`."""

    label: str
    model: str
    changes: Mapping[str, Any]

    @classmethod
    def of(cls, row: Model, shared: Mapping[str, Any] | None = None) -> Self:
        """The label's own changes, over those of the `shared` ones that the model has."""
        label = "".join(label_of(row).split())
        model, *pairs = label.split(":")
        if pairs and "=" not in pairs[0] and model not in MODELS:
            model = f"{model}:{pairs.pop(0)}"
        find_model(model)
        if not all("=" in pair for pair in pairs):
            raise InputError(f'"{label}" is not MODEL or MODEL:KEY=VALUE, as in dlan:friends=2.')
        changes = {key: value for key, value in (shared or {}).items() if key in _keys(model)}
        return cls(label, model, changes | dict(pair.split("=", 1) for pair in pairs))

    def full_settings(self) -> Settings:
        try:
            return settings_of(self.model, **self.changes)
        except InputError as error:
            raise InputError(f"{self.label}: {error}") from None

    def changed(self, key: str, value: Any) -> "Entry":
        return Entry(f"{self.label}:{key}={str(value).strip()}", self.model, {**self.changes, key: value})


def _keys(model: str) -> list[str]:
    return [field.name for field in dataclasses.fields(find_model(model)[0].Settings)]


def plan(models: Iterable[Model], settings: Mapping[str, Any] | None = None, sweep: Sweep | None = None) -> list[Entry]:
    """An entry for each model, or for each of a sweep's values if the model has its key."""
    entries = [Entry.of(label, settings) for label in models]
    if not entries:
        raise InputError("there is no model to compare. Name some, as in --models dlan,stan,markov.")
    keys = {key: None for entry in entries for key in _keys(entry.model)}
    for key in settings or {}:
        check_choice("setting", key, keys)
    if sweep is not None:
        key, values = sweep
        check_choice("sweep key", key, keys)
        if not len(values):
            raise InputError(f"the sweep of {key} has no values. Give some, as in --sweep d=10,20,30.")
        entries = [
            entry.changed(key, value) if key in _keys(entry.model) else entry for entry in entries for value in values
        ]
    for entry in entries:
        entry.full_settings()
    return list({entry.label: entry for entry in entries}.values())
