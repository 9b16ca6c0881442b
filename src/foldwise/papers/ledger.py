"""Compares each value that a paper claims with the reproduced scores, and assigns a verdict."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from math import isnan, nan
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pandas as pd

from foldwise.config.papers import CLAIMS_DIRECTORY, load_papers
from foldwise.config.study import Study
from foldwise.metrics.registry import METRICS, get_metric
from foldwise.tsv import read_tsv

HOLDS = "holds"
HOLDS_ONLY_WITH_LEAK = "holds only with the leak"
FAILS = "does not hold"
NOT_REFUTED = "not refuted"
UNTESTABLE = "cannot be tested"
NO_VERDICT = "no verdict"
UNFINISHED_REASON = "The study did not finish."
COLUMNS = [
    *("paper", "table", "row", "metric", "claimed", "published", "leak_free", "verdict", "reason"),
    *("published_ci_low", "published_ci_high", "leak_free_ci_low", "leak_free_ci_high"),
    *("leak_free_metric", "study", "variant", "model", "resampling"),
]
SOURCE_DOMAINS = {"geo": "ncbi.nlm.nih.gov", "kaggle": "kaggle.com"}

Claim = dict[str, str]  # a row of workflow/claims/<paper>.tsv


@dataclass(frozen=True)
class MetricInterval:
    """A metric's estimate and 95% interval. All fields are NaN if it was not computed."""

    value: float = nan
    low: float = nan
    high: float = nan

    def can_reach_claim(self, claimed: str, metric: str) -> bool:
        """Whether the interval's better bound is at least as good as some value that rounds to `claimed`."""
        low, high = _get_rounding_bounds(claimed)
        is_loss = metric in METRICS and get_metric(metric).sign < 0  # a claim may also be of training time
        return self.low <= high if is_loss else self.high >= low

    def contains_claim(self, claimed: str) -> bool:
        low, high = _get_rounding_bounds(claimed)
        return self.low <= high and self.high >= low


def _get_rounding_bounds(claimed: str) -> tuple[float, float]:
    """Return the bounds of the values that round to `claimed`, at its number of decimals."""
    half_unit = 10.0 ** int(Decimal(claimed).as_tuple().exponent) / 2
    return float(claimed) - half_unit, float(claimed) + half_unit


def evaluate_claim(
    claimed: str, metric: str, published: MetricInterval, leak_free: MetricInterval
) -> tuple[str, str]:
    """Return the verdict and its reason for a claim that was run on the paper's original data."""
    if isnan(leak_free.low):
        return UNTESTABLE, "The run gave no interval for this figure."
    if MetricInterval(leak_free.value, leak_free.value, leak_free.value).can_reach_claim(claimed, metric):
        return HOLDS, "The leak-free score is as good as the claim."
    if leak_free.can_reach_claim(claimed, metric):
        return NOT_REFUTED, "The leak-free score is worse, but its interval reaches the claim."
    if isnan(published.low):
        return FAILS, "The leak-free interval falls short. The published protocol was not run."
    if not published.can_reach_claim(claimed, metric):
        return FAILS, "Both intervals fall short of the claim."
    if leak_free.low <= published.value <= leak_free.high:
        return FAILS, "The leak-free interval falls short, and the leak makes no clear difference."
    if not published.contains_claim(claimed):
        return (
            FAILS,
            "The leak-free interval falls short, and the leak overshoots. Neither gives this figure.",
        )
    return HOLDS_ONLY_WITH_LEAK, "The leak clearly improves the score, and gives about the claimed figure."


class StudyRun:
    """The run record and metric intervals of a study. `directory` is None if it did not finish."""

    def __init__(self, study: Study, directory: Path | None) -> None:
        self.study = study
        self.record: dict[str, Any] = {}
        self.intervals: dict[tuple[str, ...], MetricInterval] = {}
        self.configurations = {
            (experiment.variant, entry.name, resampling.method)
            for experiment in study.experiments
            for entry in experiment.models
            for resampling in experiment.resamplings
        }
        if directory is None:
            return
        self.record = json.loads((directory / "run.json").read_text(encoding="utf-8"))
        table = read_tsv(directory / "metrics.tsv", ("value", "ci_low", "ci_high")).query("cohort == 'cv'")
        # metrics.tsv lists the labels in order, followed by their combination.
        table["label"] = table["label"].map(
            dict(zip(table["label"].unique(), ("1", "2", "both"), strict=False))
        )
        keys = ["protocol", "variant", "model", "resampling", "label", "metric"]
        for *key, value, low, high in table[[*keys, "value", "ci_low", "ci_high"]].to_numpy().tolist():
            self.intervals[tuple(key)] = MetricInterval(value, low, high)

    def can_evaluate(self, claim: Claim) -> bool:
        return not claim["model"] or _get_configuration(claim) in self.configurations

    def get_interval(self, claim: Claim, protocol: str, metric: str) -> MetricInterval:
        return self.intervals.get(
            (protocol, *_get_configuration(claim), claim["label"], metric), MetricInterval()
        )

    def get_exclusion_reason(self, expected_source: Mapping[str, str]) -> str:
        """Return why this run cannot test a claim about `expected_source`, or "" if it can."""
        if not self.record:
            return UNFINISHED_REASON
        origin = self.record["origin"]
        declared = self.study.paper and self.study.paper.data
        if origin.get("simulated"):
            return "The study ran on simulated data."
        if declared == "own":
            return ""
        kind = "geo" if "geo" in expected_source else "kaggle"
        actual_source = self.study.training_sources[""].data if "" in self.study.training_sources else {}
        is_same_source = all(
            actual_source.get(key, "").partition("/versions/")[0].casefold() == name.casefold()
            for key, name in expected_source.items()
        )
        if declared == "other" or not is_same_source:
            return f"The study ran on other data ({origin['source']})."
        # The first file holds the values. A manually copied file has no URL.
        hosts = [urlsplit(address).hostname for address in origin["addresses"]]
        if hosts and f".{hosts[0]}".endswith(f".{SOURCE_DOMAINS[kind]}"):
            return ""
        return (
            f"The values did not come from {SOURCE_DOMAINS[kind]} itself, so they may be other data. "
            "Say which with `data: own` or `data: simulated` under `paper`."
        )


def _get_configuration(claim: Claim) -> tuple[str, str, str]:
    return claim["variant"], claim["model"], claim["resampling"]


def read_claims(paper: str) -> list[Claim]:
    table = read_tsv(CLAIMS_DIRECTORY / f"{paper}.tsv")
    return [dict(zip(table.columns, row, strict=True)) for row in table.to_numpy().tolist()]


def build_ledger(
    studies: Sequence[Study], results_directory: Path, unfinished: Collection[str] = ()
) -> pd.DataFrame:
    """Build the table of all claims in the papers of `studies`.

    Args:
        studies: The configured studies. Those without a `paper` are ignored.
        results_directory: The parent of each study's results directory.
        unfinished: Names of the studies whose results must not be read.

    Returns:
        A table with `COLUMNS`: one row per claim and study that runs it, or one row if no study does.
    """
    runs: dict[str, list[StudyRun]] = {}
    for study in studies:
        if study.paper:
            directory = None if study.name in unfinished else results_directory / study.name
            runs.setdefault(study.paper.name, []).append(StudyRun(study, directory))
    rows = []
    for paper, paper_runs in runs.items():
        for claim in read_claims(paper):
            claim_rows = list(_iter_claim_rows(claim, load_papers()[paper], paper_runs))
            if not claim_rows:
                claim_rows = [{"verdict": NO_VERDICT, "reason": "No study in the config runs it."}]
            rows += [claim | {"paper": paper, "study": ""} | row for row in claim_rows]
    return pd.DataFrame(rows, columns=COLUMNS)


def _iter_claim_rows(
    claim: Claim, paper: Mapping[str, Any], runs: Sequence[StudyRun]
) -> Iterator[dict[str, Any]]:
    for run in filter(lambda run: run.can_evaluate(claim), runs):
        published = run.get_interval(claim, "published", claim["metric"])
        leak_free = run.get_interval(claim, "leak_free", claim["leak_free_metric"] or claim["metric"])
        if exclusion_reason := run.get_exclusion_reason(paper["data"][claim["data"]]):
            verdict = NO_VERDICT
            reason = exclusion_reason
        elif claim["untestable"]:
            verdict = UNTESTABLE
            reason = paper["untestable"][claim["untestable"]]
        else:
            verdict, reason = evaluate_claim(claim["claimed"], claim["metric"], published, leak_free)
        row: dict[str, Any] = {"study": run.study.name, "verdict": verdict, "reason": reason}
        for name, interval in {"published": published, "leak_free": leak_free}.items():
            row |= {name: interval.value, f"{name}_ci_low": interval.low, f"{name}_ci_high": interval.high}
        yield row
