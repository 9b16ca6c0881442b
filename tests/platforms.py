"""A simulated disease, measured by laboratories on different platforms."""

import numpy as np
import pandas as pd
from studies import make_study

from foldwise.data.reading import read_cohorts
from foldwise.sources.frames import as_source
from foldwise.study.dataset import build_training_dataset

PLATFORMS = ("log array", "counts", "linear array", "two colour")
QUICK_CONFIG = {"label": "label", "models": "logistic", "evaluation": {"repeats": 1, "inner_folds": 2}}


class DiseaseSimulator:
    """A tenth of the genes differ between classes. Each cohort has a random offset for every gene."""

    def __init__(self, seed, effect=1.0, gene_count=600, classes=("control", "case")):
        self.rng = rng = np.random.default_rng(seed)
        self.classes = np.array(classes)
        self.genes = ["GAPDH", "ACTB", *(f"ZNF{index}" for index in range(2, gene_count))]
        self.gene_means = rng.normal(7, 2, gene_count)
        self.effects = (
            0.7 * effect * rng.normal(size=(len(classes), gene_count)) * (rng.random(gene_count) < 0.1)
        )

    def simulate_cohort(
        self, platform="log array", samples_per_class=15, offset_std=0.7, severity=1, depth=1
    ):
        """`severity` and `depth` apply to the last class only."""
        rng = self.rng
        codes = np.arange(samples_per_class * len(self.classes)) % len(self.classes)
        is_last_class = (codes == len(self.classes) - 1)[:, None]
        logs = self.gene_means + rng.normal(0, offset_std, len(self.genes))
        reference = logs + self.effects.mean(axis=0)
        logs = (
            logs + self.effects[codes] + is_last_class * (severity - 1) * (self.effects[-1] - self.effects[0])
        )
        logs = logs + rng.normal(0, 0.5, logs.shape)
        values = {
            "log array": 3 + 0.8 * logs,
            "counts": rng.poisson(2 ** (logs - 2) * np.where(is_last_class, depth, 1)),
            "linear array": 2**logs + rng.normal(0, 3, logs.shape),
            "two colour": logs - reference,
        }[platform]
        ids = pd.Index([f"GSM{number}" for number in rng.integers(10**8, size=len(codes))], name="sample")
        return pd.DataFrame(values.round(3), ids, self.genes).assign(label=self.classes[codes])

    def simulate_cohorts(self, count):
        return {
            f"site{index}": {"data": self.simulate_cohort(PLATFORMS[index % len(PLATFORMS)])}
            for index in range(count)
        }


def make_joined_dataset(cohorts, **keys):
    cohort_configs = {
        name: config | {"data": as_source(config["data"], None)} for name, config in cohorts.items()
    }
    study = make_study(cohorts=cohort_configs, **keys)
    return build_training_dataset(
        read_cohorts(study.training_sources, False)[0], study.cleaning_by_cohort, study.cleaning
    )
