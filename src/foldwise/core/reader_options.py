"""The choices that decide which values a reader takes from a file."""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec import field
from msgspec.structs import replace

from foldwise.core.storage import Serializable
from foldwise.core.text import normalize_text

TranscriptCounts = Literal["scaled_tpm", "sum"]


class ReaderOptions(Serializable):
    """A saved model stores these, so that `predict` reads a new file as the training file was read.

    Attributes:
        transcript_counts: How per-transcript estimates become counts. `scaled_tpm` is tximport's
            `scaledTPM`; `sum` adds the estimated reads, which suits 3'-tag libraries.
        use_declared_scale: Whether a log base that the file declares, as in AnnData's `uns`, is applied.
        uses_labels: For each SPSS or Stata variable with labelled codes in the training file, whether its
            labels were read. Otherwise its numbers were.
    """

    transcript_counts: TranscriptCounts = "scaled_tpm"
    use_declared_scale: bool = True
    uses_labels: dict[str, bool] = field(default_factory=dict)

    def get_label_use(self, variable: str) -> bool | None:
        """Look `variable` up in `uses_labels`, in any letter case."""
        return next(
            (
                used
                for name, used in self.uses_labels.items()
                if normalize_text(name) == normalize_text(variable)
            ),
            None,
        )


def override_options(options: ReaderOptions, data: Mapping[str, Any]) -> ReaderOptions:
    """Return `options` with the values that the `data` block states explicitly."""
    return replace(options, transcript_counts=data.get("transcript_counts", options.transcript_counts))
