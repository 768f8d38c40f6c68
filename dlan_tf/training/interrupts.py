"""Holds Ctrl-C and SIGTERM back until a step is whole and saved."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any, NoReturn, Self


def _handlers() -> dict[int, Any]:
    """Those that this thread may replace: not of a signal that is ignored, or that native code handles."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    handlers = {int(number): signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    return {number: handler for number, handler in handlers.items() if handler not in (signal.SIG_IGN, None)}


def _install(handlers: dict[int, Any]) -> None:
    for number, handler in handlers.items():
        signal.signal(number, handler)


@contextlib.contextmanager
def killable() -> Iterator[None]:
    """Lets Ctrl-C end a long wait in native code, where Python's handler never runs. Then puts the handlers back."""
    handlers = _handlers()
    _install(dict.fromkeys(handlers, signal.SIG_DFL))
    try:
        yield
    finally:
        _install(handlers)


class Interrupts:
    """Notes the first signal in `received`, and delivers it on leaving. A second one acts at once."""

    def __init__(self, held: bool = True) -> None:
        self.received = 0
        self._handlers = _handlers() if held else {}

    def __enter__(self) -> Self:
        _install(dict.fromkeys(self._handlers, self._note))
        return self

    def __exit__(self, kind: type | None, *details: object) -> None:
        _install(self._handlers)
        if self.received and kind is None:
            self.deliver(self.received)

    def _note(self, number: int, frame: object) -> None:
        self.received = number
        _install(self._handlers)

    def deliver(self, number: int) -> NoReturn:
        """Does what the signal would have. A container's first process ignores SIGTERM, and ends as on Ctrl-C."""
        _install(self._handlers)
        signal.raise_signal(number)
        raise KeyboardInterrupt
