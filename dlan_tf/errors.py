"""The error for anything that the caller can put right."""

from collections.abc import Collection


class InputError(ValueError):
    """A bad file, option or request. The message is one line: where, the cause, and what to do."""


class TooFewRows(InputError):
    """A log leaves too little to learn from, or nothing to score."""


class NotSaved(InputError):
    """A model has failed a check, so the run was not saved. A command then exits with status 3."""


def check_choice(kind: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f'unknown {kind} "{value}". Choose from: {", ".join(choices)}.')
