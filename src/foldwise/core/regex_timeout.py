"""A timeout for user-supplied regular expressions."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from foldwise.core.errors import FoldwiseError, format_names

# CPU time
TIMEOUT_SECONDS = 2
TIMEOUT_SECONDS_PER_VALUE = 1e-4


@contextmanager
def apply_regex_timeout(patterns: list[str], value_count: int) -> Iterator[None]:
    """Raise if the block exceeds the timeout. This needs a signal, so it applies only in the main thread."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def raise_timeout(*_: object) -> NoReturn:
        raise FoldwiseError(
            f"Searching for {format_names(patterns)} takes too long.\n"
            "Simplify the pattern: a repeat inside a repeat, as in (a+)+, can run without end."
        )

    previous_handler = signal.signal(signal.SIGVTALRM, raise_timeout)
    signal.setitimer(
        signal.ITIMER_VIRTUAL, TIMEOUT_SECONDS + TIMEOUT_SECONDS_PER_VALUE * value_count * len(patterns)
    )
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous_handler)
