"""Generates the `foldwise init` config for several sources, matching their label values to classes."""

from collections.abc import Mapping, Sequence
from typing import Any

from foldwise.cli.init_candidates import (
    ColumnCandidate,
    find_categorical_candidates,
    find_group_candidates,
    make_candidate,
    rank_label_candidates,
)
from foldwise.cli.init_study import (
    build_exact_pattern,
    choose_label,
    describe_cohort,
    format_config_line,
    format_inline_yaml,
    format_study_config,
    format_value_counts,
    read_init_source,
)
from foldwise.core.errors import add_error_context, format_names
from foldwise.core.text import normalize_class_name, to_lowercase_words
from foldwise.data.labels import reject_measurement, score_control_name

# Both exceed the score of a partial match, which counts shared stems and initials.
EXACT_MATCH_SCORE = 100
CONTROL_MATCH_SCORE = 50
STEM_LENGTH = 6


def generate_cohorts_config(
    sources: Mapping[str, Mapping[str, Any]], user_settings: Mapping[str, Any]
) -> str:
    lines = ["cohorts:  # check that each cohort's classes mean the same"]
    missing = user_settings.get("missing", ())
    classes: list[str] = []
    for name, data in sources.items():
        with add_error_context(name):
            cohort, settings = read_init_source(data, user_settings)
            print(describe_cohort(cohort))
            candidates = find_categorical_candidates(cohort, missing)
            labels = rank_label_candidates(candidates)
            labels.sort(
                key=lambda candidate: (
                    -len(set(match_classes(candidate, classes, match_remainder=False).values()))
                )
            )
            label = (
                make_candidate(cohort, settings["label"], missing)
                if "label" in settings
                else choose_label(cohort, labels)
            )
            reject_measurement(label.values)
        classes = classes or list(label.counts.index)
        class_by_value = match_classes(label, classes)
        pairs = ", ".join(f"{value} as {class_name}" for value, class_name in class_by_value.items())
        unmatched = [value for value in label.counts.index if value not in class_by_value]
        unmatched_note = f" Left out: {format_names(unmatched)}." if unmatched else ""
        print(f"  Label {format_inline_yaml(label.spec)}: {pairs}.{unmatched_note}")
        cohort_lines = [
            format_config_line("data", dict(data)),
            format_config_line("label", label.spec, format_value_counts(label)),
        ]
        if class_by_value:
            values_by_class: dict[str, list[str]] = {}
            for value, class_name in class_by_value.items():
                values_by_class.setdefault(class_name, []).append(value)
            patterns = {
                class_name: build_exact_pattern(values) for class_name, values in values_by_class.items()
            }
            cohort_lines.append(format_config_line("classes", patterns))
        else:
            cohort_lines.append(
                f"# classes: {{NAME: PATTERN}}  # none of its values is like {format_names(classes)}"
            )
        cohort_lines.append(format_config_line("kind", cohort.kind))
        cohort_lines += [
            format_config_line(key, settings[key]) for key in ("id", "missing", "group") if key in settings
        ]
        if "group" not in settings and (groups := find_group_candidates(cohort, candidates, label, missing)):
            cohort_lines.append(format_config_line("group", groups[0].spec, "the patient"))
        lines += [f"  {format_inline_yaml(name)}:", *(f"    {line}" for line in cohort_lines)]
    return format_study_config("cohorts", lines)


def match_classes(
    label: ColumnCandidate, classes: Sequence[str], match_remainder: bool = True
) -> dict[str, str]:
    """Map the values of `label` to `classes` by name, initials, a shared word, or both being controls.

    If `match_remainder`, a single unmatched value is mapped to a single unmatched class.
    """
    values = list(label.counts.index)
    class_by_value = {}
    for value in values:
        scores = {class_name: _score_similarity(value, values, class_name, classes) for class_name in classes}
        best_classes = [
            class_name for class_name, score in scores.items() if score == max(scores.values()) > 0
        ]
        if len(best_classes) == 1:
            class_by_value[value] = best_classes[0]
    unmatched_values = [value for value in values if value not in class_by_value]
    unmatched_classes = [name for name in classes if name not in class_by_value.values()]
    if match_remainder and class_by_value and len(unmatched_values) == len(unmatched_classes) == 1:
        class_by_value[unmatched_values[0]] = unmatched_classes[0]
    return class_by_value


def _score_similarity(value: str, values: Sequence[str], class_name: str, classes: Sequence[str]) -> int:
    if normalize_class_name(value) == normalize_class_name(class_name):
        return EXACT_MATCH_SCORE
    controls = score_control_name(value, values) > 0, score_control_name(class_name, classes) > 0
    if any(controls):
        return CONTROL_MATCH_SCORE if all(controls) else 0
    value_words = _get_distinctive_words(value, values)
    class_words = _get_distinctive_words(class_name, classes)
    initials = {"".join(word[0] for word in words) for words in (value_words, class_words) if len(words) > 1}
    stems = {word[:STEM_LENGTH] for word in value_words if len(word) > 2} & {
        word[:STEM_LENGTH] for word in class_words
    }
    return len(stems) + len(initials & {*value_words, *class_words})


def _get_distinctive_words(name: str, names: Sequence[str]) -> list[str]:
    """Return the words of `name`, except those common to all `names`, such as the tissue."""
    common = set.intersection(*(set(to_lowercase_words(other_name).split()) for other_name in names))
    return [word for word in to_lowercase_words(name).split() if word not in common]
