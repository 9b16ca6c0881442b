"""Simulated expression with correlated genes, heavy-tailed noise and shifts between cohorts."""

import numpy as np


class PopulationSimulator:
    """Classes differ in 5% of the genes and along the factors that also vary within a class."""

    def __init__(self, seed, class_count=2, effect=1.5, gene_count=2000):
        self.rng = rng = np.random.default_rng(seed)
        self.gene_means = rng.normal(8, 2, gene_count)
        self.gene_stds = rng.lognormal(-0.9, 0.35, gene_count)
        self.factors = rng.normal(size=(6, gene_count)) * np.array([0.45, 0.35, 0.3, 0.2, 0.2, 0.2])[:, None]
        sparse_effects = rng.normal(size=(class_count, gene_count)) * (
            rng.random((class_count, gene_count)) < 0.05
        )
        self.effects = effect * (sparse_effects + 0.5 * rng.normal(size=(class_count, 6)) @ self.factors)

    def simulate_cohort(self, class_counts, shift=0.0):
        """Return values and classes. `shift` also changes the scales, the noise and the effect sizes."""
        rng = self.rng
        class_count, gene_count = self.effects.shape
        classes = np.repeat(np.arange(class_count), class_counts)
        signal = rng.normal(1, 0.25, (len(classes), 1)) * self.effects[classes]
        noise = rng.normal(size=(len(classes), 6)) @ self.factors + 0.6 * rng.standard_t(6, signal.shape)
        if not shift:
            return self.gene_means + self.gene_stds * (signal + noise), classes
        deviations = (
            rng.uniform(0.5, 1.1, class_count)[classes, None] * signal + rng.uniform(0.9, 1.3) * noise
        )
        scale = np.exp(min(shift, 1) * (rng.normal(0, 0.2, gene_count) + rng.normal(0, 0.15)))
        confounded_offset = 0.3 * rng.normal(size=class_count) @ (self.effects - self.effects.mean(axis=0))
        offset = 0.75 * rng.normal(size=gene_count) + rng.normal(size=6) @ self.factors + confounded_offset
        trend = rng.normal(0, 0.3) + rng.normal(0, 0.04) * (self.gene_means - 8)
        return self.gene_means + shift * trend + self.gene_stds * (
            shift * offset + scale * deviations
        ), classes
