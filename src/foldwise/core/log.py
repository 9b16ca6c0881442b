"""The `foldwise` logger and progress messages."""

import logging
import time
from collections.abc import Iterator, Sequence

from foldwise.core.errors import FoldwiseError

log = logging.getLogger("foldwise")


PROGRESS_INTERVAL_SECONDS = 15


def log_progress[Item](items: Sequence[Item], unit: str) -> Iterator[Item]:
    """Yield `items`, logging progress periodically. It logs full lines, since jobs share the terminal."""
    start = last_report = time.monotonic()
    for done_count, item in enumerate(items):
        now = time.monotonic()
        if now - last_report > PROGRESS_INTERVAL_SECONDS:
            remaining_seconds = (now - start) / done_count * (len(items) - done_count)
            log.info("%d of %d %s done, about %.0f s to go", done_count, len(items), unit, remaining_seconds)
            last_report = now
        yield item


def describe_exception(error: Exception) -> str:
    """Return a message for `error`. The traceback of an unexpected error goes only to the log file."""
    if isinstance(error, FoldwiseError):
        return str(error)
    log.debug("Where it happened:", exc_info=error)
    return f"{type(error).__name__}: {error}"
