"""The index page, which links to each study's report."""

from collections.abc import Mapping, Sequence

from foldwise.report.page import render_page
from foldwise.report.summary import Summary, format_count


def render_index_page(summaries: Sequence[Summary], errors: Mapping[str, Sequence[str]] = {}) -> str:
    """Render index.html.

    Args:
        summaries: The finished studies.
        errors: Error messages of the unfinished studies, by study name.
    """
    lead = (
        f"{format_count(len(summaries), 'report')}. Every score here is leak-free: it comes from patients "
        "that took no part in choosing features, tuning or picking a model."
    )
    return render_page("Studies", lead, [], "index.html", studies=summaries, errors=errors)
