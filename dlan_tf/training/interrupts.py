"""Holds Ctrl-C and SIGTERM back until a step is whole and saved."""

import signal
import threading
from typing import Any, NoReturn, Self


class Interrupts:
    """Notes the first signal in `received`, and delivers it on leaving. A second one acts at once."""

    def __init__(self, held: bool = True) -> None:
        self.received = 0
        self._held = held and threading.current_thread() is threading.main_thread()
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        for number in (signal.SIGINT, signal.SIGTERM) if self._held else ():
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                self._handlers[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, kind: type | None, *details: object) -> None:
        self._release()
        if self.received and kind is None:
            self.deliver(self.received)

    def _note(self, number: int, frame: object) -> None:
        self.received = number
        self._release()

    def _release(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def deliver(self, number: int) -> NoReturn:
        """Does what the signal would have. A container's first process ignores SIGTERM, and ends as on Ctrl-C."""
        self._release()
        signal.raise_signal(number)
        raise KeyboardInterrupt
