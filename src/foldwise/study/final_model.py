"""The `final_model` stage: assembles what was selected on all rows."""

from typing import Any

from foldwise.core.settings import Experiment
from foldwise.data.dataset import Dataset
from foldwise.inference.final_model import FinalModel
from foldwise.inference.fitting import fit_final_model
from foldwise.model_selection.candidate import SplitContext
from foldwise.model_selection.folds import Cache
from foldwise.model_selection.selection import FittedModels, Selection
from foldwise.model_selection.splits import SplitPlans
from foldwise.study.versions import get_package_versions

MIN_UNEQUAL_FACTOR = 0.995
CUT_OFF_TOLERANCE = 5e-4  # cut-offs are printed with three decimals


def build_final_model(
    data: Dataset,
    experiment: Experiment,
    plans: SplitPlans,
    models: FittedModels,
    cache: Cache,
    config: dict[str, Any],
    positive: str | None,
    r_versions: dict[str, str],
) -> FinalModel:
    """`config` is the part of the study's config that the model records."""
    split = plans[experiment.recipe.design][-1]
    selection = models.selections[split.name]
    metadata = {
        "config": config,
        "versions": get_package_versions() | r_versions,
        "cut_off": describe_cut_off(data.classes[0], data.get_positive_codes(positive)[0], selection),
    }
    context = SplitContext(experiment, split, data.labels, cache, seed=0, dataset=data)  # the seed is unused
    return fit_final_model(context, selection, models.formulas[split.name], metadata)


def describe_cut_off(classes: list[str], positive: int | None, selection: Selection) -> str:
    """The predicted class need not be the likeliest one, so the rule is always stated. "" for two labels."""
    router = selection.router
    rule = router.portable_rule if router.is_portable_primary else selection.output.rule
    if len(rule.gains) > 1:
        return ""
    if positive is None:
        gains = rule.gains[0].diagonal() / rule.gains[0].diagonal().max()
        if gains.min() > MIN_UNEQUAL_FACTOR:
            return "The answer is the class with the highest probability."
        factors = ", ".join(f"{name} {gain:.2f}" for name, gain in zip(classes, gains, strict=True))
        return f"The answer is the class with the highest probability times its factor: {factors}."
    cut_off = rule.get_cut_off(positive)
    portable_cut_off = router.portable_rule.get_cut_off(positive)
    portable_note = ""
    if router.portable and abs(portable_cut_off - cut_off) > CUT_OFF_TOLERANCE:
        portable_note = f" ({portable_cut_off:.3f} where the portable model answers)"
    return (
        f"A sample is called {classes[positive]} when its probability of that "
        f"is above {cut_off:.3f}{portable_note}."
    )
