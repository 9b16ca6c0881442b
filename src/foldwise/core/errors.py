"""The user-facing exception, and helpers for its messages."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

MAX_NAME_LENGTH = 200


class FoldwiseError(Exception):
    """An error in the input or setup. Its message gives the cause and the fix, without a traceback."""


def format_names(names: Iterable[object], max_count: int = 8) -> str:
    """Quote the first few names for a message.

    >>> format_names("abc", max_count=2)
    "'a', 'b' and 1 more"
    """
    quoted = [repr(str(name)[:MAX_NAME_LENGTH]) for name in names]
    suffix = f" and {len(quoted) - max_count} more" if len(quoted) > max_count else ""
    return ", ".join(quoted[:max_count]) + suffix


def suggest_name(name: str, valid_names: Iterable[str]) -> str:
    """Suggest the entry of `valid_names` that is closest to the mistyped `name`.

    >>> suggest_name("Lable", ["label", "data"])
    "Did you mean 'label'?"
    """
    names_by_key = {valid_name.casefold(): valid_name for valid_name in valid_names}
    nearest = get_close_matches(name.casefold(), names_by_key, n=1, cutoff=0)
    return f"Did you mean {names_by_key[nearest[0]]!r}?" if nearest else ""


@contextmanager
def add_error_context(context: str) -> Iterator[None]:
    """Prefix a `FoldwiseError` from the block with `context`, unless that is empty."""
    try:
        yield
    except FoldwiseError as error:
        if not context:
            raise
        raise FoldwiseError(f"In {context}: {error}") from None


def format_install_hint(extra: str) -> str:
    """Install by path: the project is on no package index, where its name could belong to others."""
    return f"In foldwise's directory, run `make setup`, or `pip install '.[{extra}]'`."
