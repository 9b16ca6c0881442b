"""A study's report: one page, and each of its figures as SVG with its data as TSV."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from foldwise.core.files import write_text
from foldwise.report.biomarker import build_diagnostic_section, build_pathways_section
from foldwise.report.cohorts import build_cohorts_section
from foldwise.report.differential import build_differential_section
from foldwise.report.figures.canvas import NARROW_WIDTH, Chart, to_svg, use_report_style
from foldwise.report.fitting import build_fitting_section
from foldwise.report.manuscript.methods import build_methods_section
from foldwise.report.models import build_models_section
from foldwise.report.overview import build_audit_section, build_summary
from foldwise.report.page import Block, Details, Image, Section, render_page
from foldwise.report.performance import build_performance_section
from foldwise.report.results import Results
from foldwise.report.samples import build_data_section
from foldwise.report.signature import build_signature_section
from foldwise.report.summary import Summary
from foldwise.report.variants import build_variants_section
from foldwise.tsv import write_tsv

SECTION_BUILDERS = {
    "Audit": build_audit_section,
    "Performance": build_performance_section,
    "Other cohorts": build_cohorts_section,
    "As a test": build_diagnostic_section,
    "Data": build_data_section,
    "Signature": build_signature_section,
    "Differential expression": build_differential_section,
    "Pathways": build_pathways_section,
    "Methods": build_methods_section,
}
# Title -> (caption, builder). These sections are for analysts, and are collapsed by default.
COLLAPSED_SECTION_BUILDERS = {
    "Models": ("Each candidate model, and the paired comparisons", build_models_section),
    "Variants": ("The score under each variant of the study", build_variants_section),
    "Tuning and training": ("Each setting's score, and the course of training", build_fitting_section),
}
PRINT_DPI = 300
CREATOR = "foldwise figure"
FIGURE_SUFFIXES = (".rst", ".svg", ".tsv")
RST_MARKUP_PATTERN = re.compile(r"[\\*_|:@]")  # `snakemake --report` reads the captions as reStructuredText


def _is_generated_export(file: Path) -> bool:
    """Whether foldwise wrote `file`. A user's conversion of a figure can have the same name."""
    return file.is_file() and CREATOR.encode() in file.read_bytes()


class FigureWriter:
    """Renders each chart once, for both the page and the figure directory."""

    def __init__(self, directory: Path, simulated: bool, formats: Sequence[str]) -> None:
        self.directory = directory
        self.simulated = simulated
        self.formats = formats
        self.name_counts: Counter[str] = Counter()
        directory.mkdir(exist_ok=True)
        # Remove the figures of a previous run. Only those have all three files; user files are kept.
        for caption_path in directory.glob("*.rst"):
            if all(caption_path.with_suffix(suffix).exists() for suffix in FIGURE_SUFFIXES):
                exports = filter(_is_generated_export, map(caption_path.with_suffix, (".pdf", ".png")))
                for file in (*map(caption_path.with_suffix, FIGURE_SUFFIXES), *exports):
                    file.unlink()

    def render_blocks(self, items: Iterable[Block | Chart]) -> list[Block]:
        """Replace each chart in `items` by its saved image, and drop empty `Details`."""
        blocks: list[Block] = []
        for item in items:
            if not isinstance(item, Details):
                blocks.append(self.save_chart(item) if isinstance(item, Chart) else item)
            elif children := self.render_blocks(item.blocks):
                blocks.append(Details(item.caption, children))
        return blocks

    def save_chart(self, chart: Chart) -> Image:
        """Write the chart's SVG, extra formats, data and caption, and return its image block."""
        self.name_counts[chart.name] += 1
        occurrence = self.name_counts[chart.name]
        name = f"{chart.name}-{occurrence}" if occurrence > 1 else chart.name
        svg = to_svg(chart.figure, self.simulated)
        (self.directory / f"{name}.svg").write_bytes(svg)
        for suffix in self.formats:
            chart.figure.savefig(
                self.directory / f"{name}.{suffix}",
                dpi=PRINT_DPI,
                metadata={"CreationDate": None, "Creator": CREATOR},
            )
        write_tsv(
            chart.data.assign(data="simulated") if self.simulated else chart.data,
            self.directory / f"{name}.tsv",
        )
        write_text(
            RST_MARKUP_PATTERN.sub(r"\\\g<0>", chart.caption.replace("`", "")), self.directory / f"{name}.rst"
        )
        return Image(
            name,
            chart.figure.get_suptitle(),
            chart.caption,
            svg,
            is_wide=chart.figure.get_figwidth() > NARROW_WIDTH,
        )


def write_report(directory: Path) -> Summary:
    """Write report.html and figures/ into a study's results directory.

    Args:
        directory: The directory that holds the study's run.json and result tables.

    Returns:
        The summary that the index page shows for the study.
    """
    results = Results(directory)
    figure_writer = FigureWriter(
        directory / "figures", results.simulated, results.config.get("figure_formats", ())
    )
    summary = build_summary(results)
    with use_report_style():
        sections = [
            Section(title, figure_writer.render_blocks(build_section(results)))
            for title, build_section in SECTION_BUILDERS.items()
        ]
        for title, (caption, build_section) in COLLAPSED_SECTION_BUILDERS.items():
            sections.append(
                Section(title, figure_writer.render_blocks([Details(caption, build_section(results))]))
            )
    write_text(
        render_page(summary.name, summary.lead, sections, "study.html", study=summary),
        directory / "report.html",
    )
    return summary
