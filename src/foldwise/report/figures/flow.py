"""The sample flow diagram that reporting guidelines require."""

import pandas as pd

from foldwise.report.figures.canvas import FULL_WIDTH, GREY, LINE_HEIGHT, Chart, create_figure, wrap_text
from foldwise.report.results import Results
from foldwise.report.summary import format_count

MAX_LINES = 6
# Column centres and box width, as fractions of the figure width.
LEFT_X = 0.25
RIGHT_X = 0.76
BOX_WIDTH = 0.46
BOX_GAP = 0.3  # inches


def plot_sample_flow(results: Results) -> Chart:
    run_record = results.run_record
    exclusion_counts = results.exclusion_counts
    label = next(iter(results.classes))
    class_counts = results.true_classes[label].value_counts().reindex(results.classes[label], fill_value=0)
    external_cohorts = results.get_table("cohorts").query("detail == ''")
    steps = [
        (
            LEFT_X,
            f"{format_count(run_record['samples'] + sum(exclusion_counts.values()), 'sample')} in the source",
            [run_record["origin"]["source"]],
        ),
        (
            RIGHT_X,
            f"{sum(exclusion_counts.values()):,} excluded",
            [f"{count:,} {reason}" for reason, count in exclusion_counts.items()],
        ),
        (
            LEFT_X,
            f"{format_count(run_record['samples'], 'sample')} of "
            f"{format_count(run_record['patients'], 'patient')} analysed",
            [f"{count:,} {name}" for name, count in class_counts.items()],
        ),
        (
            LEFT_X,
            f"{format_count(results.tested_patient_count, 'patient')} tested",
            ["each by a model trained without them"],
        ),
        (
            RIGHT_X,
            f"{format_count(int(external_cohorts['samples'].sum()), 'sample')} tested elsewhere",
            [
                f"{row.samples:,.0f} in {results.external_cohorts[row.cohort]}"
                for row in external_cohorts.itertuples()
            ],
        ),
    ]
    boxes = [(x, [title, *_truncate_lines(lines)]) for x, title, lines in steps if lines]
    heights = [LINE_HEIGHT * len(lines) + 0.2 for _, lines in boxes]
    box_tops = [0.0]
    for index in range(1, len(boxes)):
        is_side_box = boxes[index][0] == RIGHT_X
        if is_side_box and index == len(boxes) - 1:
            box_tops.append(box_tops[-1])
        else:
            gap = BOX_GAP * 0.3 if is_side_box or boxes[index - 1][0] == RIGHT_X else BOX_GAP
            box_tops.append(box_tops[-1] + heights[index - 1] + gap)
    bottom = max(top + height for top, height in zip(box_tops, heights, strict=True))
    figure = create_figure("Flow of samples", bottom + 0.45, FULL_WIDTH)
    axes = figure.add_subplot(xlim=(0, 1), ylim=(bottom + 0.02, -0.02))
    axes.set_axis_off()
    previous_bottom = 0.0
    for index, ((x, lines), top, height) in enumerate(zip(boxes, box_tops, heights, strict=True)):
        axes.bar(x, height, BOX_WIDTH, top, color="#f4f6f9", edgecolor=GREY, linewidth=0.8)
        for row, text in enumerate(lines):
            axes.text(
                x,
                top + 0.1 + LINE_HEIGHT * (row + 0.5),
                text,
                ha="center",
                va="center",
                weight="normal" if row else "bold",
            )
        arrow = {"arrowstyle": "-|>", "color": GREY, "shrinkA": 0, "shrinkB": 0}
        if x == LEFT_X and index > 0:
            axes.annotate("", (x, top), (x, previous_bottom), arrowprops=arrow)
        elif x == RIGHT_X and index < len(boxes) - 1:
            axes.annotate(
                "", (x - BOX_WIDTH / 2, top + height / 2), (LEFT_X, top + height / 2), arrowprops=arrow
            )
        if x == LEFT_X:
            previous_bottom = top + height
    data = pd.DataFrame(
        [(title, line) for _, title, lines in steps for line in lines], columns=["step", "detail"]
    )
    return Chart("flow", "Which samples of the source were analysed and tested.", figure, data)


def _truncate_lines(lines: list[str]) -> list[str]:
    overflow = [f"and {len(lines) - MAX_LINES + 1} more"] if len(lines) > MAX_LINES else []
    return [*(wrap_text(line, 50, 1) for line in lines[: MAX_LINES - len(overflow)]), *overflow]
