"""The methods section: manuscript text generated from the run record."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from foldwise.core.settings import get_column_name
from foldwise.report.figures.canvas import SectionItems
from foldwise.report.manuscript.phrases import (
    MODEL_PHRASES,
    RANKING_PHRASES,
    RESAMPLING_PHRASES,
    SCALE_PHRASES,
    TIMING_PHRASES,
    TWO_LEVEL_PHRASES,
)
from foldwise.report.manuscript.provenance import build_provenance_blocks
from foldwise.report.manuscript.references import resolve_citations
from foldwise.report.page import Details, NumberedList
from foldwise.report.results import Results, filter_rows
from foldwise.report.summary import capitalize_first, format_count, get_metric_name, join_words
from foldwise.steps.normalization import DatasetNormalizer
from foldwise.steps.pipeline import DetectionLimitImputer, MedianNormalizer

MAX_LISTED_CONTRASTS = 6


def build_methods_section(results: Results) -> SectionItems:
    paragraph_builders = (
        _describe_data,
        _describe_preprocessing,
        _describe_models,
        _describe_formulas,
        _describe_statistics,
        _describe_differential_expression,
    )
    paragraphs, references = resolve_citations(
        [" ".join(build_sentences(results)) for build_sentences in paragraph_builders]
    )
    yield from filter(None, paragraphs)
    yield Details("References", [NumberedList(references)])
    yield from build_provenance_blocks(results)


def _describe_data(results: Results) -> Iterator[str]:
    run_record = results.run_record
    design = results.main_experiment["recipe"]["design"]
    kind = "simulated samples" if results.simulated else "samples"
    exclusion_counts = results.exclusion_counts
    source_count = run_record["samples"] + sum(exclusion_counts.values())
    sites = results.data.sample_cohorts
    source = run_record["origin"]["source"]
    if sites is not None:
        origins = run_record["origin"]["cohorts"]
        source = join_words(
            f"{origins[name]['source']} ({count:,} analysed)"
            for name, count in sites.value_counts(sort=False).items()
        )
    yield f"We obtained {source_count:,} {kind} from {source}."
    if exclusion_counts:
        reasons = join_words(f"{count:,} {reason}" for reason, count in exclusion_counts.items())
        yield (
            f"We excluded {source_count - run_record['samples']:,} of the {source_count:,} ({reasons}), "
            f"which left {run_record['samples']:,}."
        )
    for label in results.classes:
        yield f"The classes of {label} were {results.format_class_counts(label)}."
    yield (
        f"They were predicted from {format_count(run_record['features'], 'feature')}, using foldwise "
        f"{run_record['versions']['foldwise']} with seed {run_record['config']['seed']}."
    )
    if design["holdout"]:
        scheme = f"on a stratified hold-out of {100 * design['holdout']:g}% of the patients"
    elif results.sites is not None:
        unit_name = "batches" if results.data.sample_cohorts is None else "cohorts"
        scheme = (
            f"by holding out each of {run_record['folds']} {unit_name} in turn, and averaging their scores"
        )
    else:
        scheme = f"by stratified {run_record['folds']}-fold cross-validation"
    repeats = f", repeated {run_record['repeats']} times" if run_record["repeats"] > 1 else ""
    nested = (
        ", with all tuning nested inside the training data [@nested]"
        if any(run_record["inner_folds"])
        else ""
    )
    yield f"Performance was estimated {scheme}{repeats}{nested}."
    if results.tested_patient_count < run_record["patients"]:
        yield f"The estimate rests on {format_count(results.tested_patient_count, 'held-out patient')}."
    if design["sample_size"] and design["sample_size"] < run_record["patients"]:
        yield f"Each repeat drew about {design['sample_size']:,} of the patients."
    if run_record["patients"] < run_record["samples"]:
        yield (
            f"The samples come from {run_record['patients']:,} patients, and no patient's samples straddled "
            "a split."
        )
    else:
        yield "Each sample counted as a patient of its own."
    if len(results.variants) > 1:
        yield (f"This describes the first of {len(results.variants)} variants of the analysis.")


def _describe_preprocessing(results: Results) -> Iterator[str]:
    recipe = results.main_experiment["recipe"]
    kind = results.run_record["kind"]
    is_cross_platform = results.data.is_cross_platform
    if kind == "expression" and not is_cross_platform:
        yield SCALE_PHRASES.get(
            results.data.scale, f"Values were converted from {results.data.scale} to log2."
        )
    yield "All the following steps were fitted on the training samples of each split alone."
    cleaning = results.data.cleaning
    if kind == "counts" and (cleaning.normalise is False or cleaning.reference_features):
        yield "Low-count genes were removed, and counts became log2(count + 2)."
    elif kind == "counts":
        yield (
            "Low-count genes were removed, and counts became log2 counts per million with TMM library "
            "sizes [@tmm]."
        )
    if cleaning.reference_features:
        yield f"Each sample was normalised by its median ratio in {', '.join(cleaning.reference_features)}."
    if any(finding.check == "depth" for finding in results.data.findings):
        yield "Where depth differed between the classes, features near the detection limit were removed."
    if is_cross_platform:
        yield "Genes were ranked within each sample, so that cohorts on different platforms compare."
    elif kind == "expression":
        pipeline = DatasetNormalizer(results.data).fit(np.arange(len(results.data.targets)))[0].pipeline
        if pipeline.find_step(MedianNormalizer) and not cleaning.reference_features:
            yield "Each sample's brightness was evened out by its median ratio to the training samples."
        if pipeline.find_step(DetectionLimitImputer).clip:
            yield "Values were raised to the detection limit of the shallowest training sample."
    if batch := results.data.cleaning.batch:
        yield f"An offset for each batch ({get_column_name(batch)}) was removed."
    if confounders := results.data.cleaning.confounders:
        yield f"The linear effect of {join_words(list(map(get_column_name, confounders)))} was removed."
    missing = "imputed by the mean" if recipe["fill"] is None else f"set to {recipe['fill']:g}"
    if recipe["fill"] is None and not cleaning.follows_paper:
        missing += " (in training, by random observed values where missingness was associated with the class)"
    steps = [f"missing values, if any, were {missing}"]
    if kind == "table":
        steps.append("categories became indicator columns")
    if recipe["scale"]:
        steps.append("features were standardised")
    yield f"{capitalize_first(join_words(steps))}."
    if recipe["outliers"]:
        yield (
            "Training rows that Kalman and particle filters marked as outliers were dropped; no held-out "
            "row was."
        )
    method = recipe["method"] or ("f_test" if kind == "table" else "limma")
    if method == "none":
        yield "No features were screened out."
    else:
        yield from _describe_feature_ranking(results, method)
    if recipe["search"]:
        yield (
            "A hybrid of elephant herding and whale search (EHO-WOA) narrowed them, within "
            f"{recipe['search']:,} evaluations."
        )
    if recipe["etrf"]:
        yield (
            "They were replaced by out-of-fold class probabilities of extra trees and a random forest (ETRF)."
        )


def _describe_feature_ranking(results: Results, method: str) -> Iterator[str]:
    recipe = results.main_experiment["recipe"]
    ranking = (
        f"limma's moderated t-test [@limma] for {' against '.join(recipe['contrast'])}"
        if recipe["contrast"]
        else RANKING_PHRASES[method]
    )
    if method == "limma" and results.data.is_cross_platform:
        ranking = (
            "a random-effects meta-analysis [@meta] of limma's standardised effects [@limma] in each cohort"
        )
    terms = results.adjustment_terms if method == "limma" else results.data.cleaning.covariates
    if terms:
        ranking += f", adjusted for {join_words(terms)}"
    if method == "limma" and recipe["expressed"] < 1:
        ranking += f", among the {recipe['expressed']:.0%} with the highest mean"
    folds = results.get_main_rows("selection")
    feature_sets = (results.trials if len(results.trials) else folds)["features"].unique()
    low = int(folds["n_features"].min())
    high = int(folds["n_features"].max())
    cutoff_verb = "was" if len(feature_sets) == 1 else "was tuned among"
    cutoff_text = f"the cut-off {cutoff_verb} {join_words(feature_sets)}"
    label_text = f" on {list(results.classes)[-1]}" if len(results.classes) > 1 else ""
    yield f"Features were ranked{label_text} by {ranking}, and {cutoff_text}."
    if not (recipe["search"] or recipe["etrf"]) and not feature_sets[0].startswith("top"):
        count_range = f"{low:,} to {high:,}" if high > low else f"{low:,}"
        yield f"That left {count_range} features; at least {recipe['at_least']} were to be kept."


def _describe_models(results: Results) -> Iterator[str]:
    experiment = results.main_experiment
    inner_fold_counts = results.run_record["inner_folds"]
    tuning = experiment["tuning"]
    metric = get_metric_name(results.metric)
    model_phrases = {
        entry["name"]: MODEL_PHRASES.get(entry["model"], entry["model"]) for entry in experiment["models"]
    }
    names = [
        f"{name} (in {count} forms)" if count > 1 else name
        for name, count in Counter(model_phrases.values()).items()
    ]
    yield f"The {'candidate models were' if len(names) > 1 else 'model was'} {join_words(names)}."
    resampling_methods = [entry["method"] for entry in experiment["resamplings"]]
    if resampling_methods == ["none"]:
        yield "Training samples were not resampled."
    else:
        yield (
            f"Each was fitted {join_words(RESAMPLING_PHRASES[name] for name in resampling_methods)}; "
            "held-out samples were never resampled."
        )
    if len(results.classes) > 1:
        yield TWO_LEVEL_PHRASES[tuning["two_level"]] + (
            ", and the two answers were made to agree." if tuning["agree"] else "."
        )
    if any(inner_fold_counts):
        repeats = experiment["recipe"]["design"]["inner_repeats"]
        searched = [model_phrases[entry["name"]] for entry in experiment["models"] if entry["search"]]
        search_text = "over grids"
        if tuning["grids"] == "caret":
            search_text += " (by default those of R's caret)"
        if searched:
            search_text += f", or by EHO-WOA for {join_words(searched)},"
        repeat_text = f", repeated {repeats} times" if repeats > 1 else ""
        yield (
            f"Settings were tuned for {metric} {search_text} on {join_words(inner_fold_counts, 'or')} inner "
            f"folds{repeat_text}. In each training split, the best few candidates within about one standard "
            "error of the best inner score were averaged, and their probabilities were calibrated on the "
            "inner folds' predictions."
        )
    else:
        yield (
            "Nothing was tuned or calibrated: the final prediction was the plain average of the "
            "candidates' probabilities."
        )
    if custom_models := [entry["model"] for entry in experiment["models"] if "." in entry["model"]]:
        yield (
            f"{join_words(custom_models)} could take part in the final model only in a form that "
            "can be saved."
        )
    if operating_point := results.config.get("operating_point"):
        ((measure, target),) = operating_point.items()
        yield f"The cut-off was set on the inner folds' predictions for a {measure} of {target:g}."
    elif tuning["decision"] == "likeliest":
        yield "A sample was given its likeliest class."
    else:
        source = (
            "tuned on the inner folds"
            if any(inner_fold_counts)
            else "set from the training rows' class shares"
        )
        yield f"Probabilities became classes by a decision rule {source}."
    if portable_gene_count := results.manifest["portable_features"]:
        role = (
            "gave the prediction, averaged with these only where that clearly helped in the inner held-out "
            "cohorts"
            if results.data.is_cross_platform
            else "answered for samples whose reference genes were unlike the training laboratory's"
        )
        yield (
            f"A linear discriminant on the ranks of {portable_gene_count:,} genes within each sample (the "
            f"portable model) {role}."
        )
    final_selection = filter_rows(results.get_main_rows("selection"), fold=0)
    member_names = final_selection["model"][final_selection["weight"] > 0]
    members = list(dict.fromkeys(model_phrases[name].partition(" [")[0] for name in member_names))
    if portable_gene_count:
        members.append("the portable model")
    yield f"The same procedure on all samples gave the saved model: {join_words(members)}."


def _describe_formulas(results: Results) -> Iterator[str]:
    names = results.manifest["models"]
    config = results.config
    if "panel" in names:
        form = (
            "a logistic model"
            if results.run_record["kind"] == "table"
            else "a linear discriminant with weights summing to zero"
        )
        yield f"A small panel ({form}) was chosen by forward selection in every training split."
    if "clinical" in names:
        yield (
            "The clinical columns were fitted by logistic regression, alone and together with the inner "
            "folds' log odds of the full model."
        )
    if "signatures" in config:
        yield (
            f"The published signatures ({join_words(config['signatures'])}) were calibrated and scored on "
            "the same folds."
        )


def _describe_statistics(results: Results) -> Iterator[str]:
    yield (
        "Metrics pool the held-out predictions of a repeat, and are averaged over repeats. Their 95% "
        "intervals rest on a jackknife over patients, widened because folds share training samples "
        "[@overlap] [@repeats]. The presence of a signal was tested by the AUC against 0.5, one-sided at 5%. "
        "Models were compared on the same patients, by the jackknife and by McNemar's exact test, with "
        "Holm's correction [@holm]."
    )
    if results.sites is not None:
        yield (
            "The mean over cohorts or batches has a t interval over them, and was compared by a paired "
            "t-test. The test for a signal used their own sampling errors."
        )
    if results.data.is_overlap_weighted:
        yield (
            f"Scores were taken {results.data.describe_weighting()}, by giving the held-out samples overlap "
            "weights [@overlap]."
        )
    if any(len(names) > 2 for names in results.classes.values()):
        yield "With more than two classes, the AUC is Hand and Till's [@auc]."
    if permutation_count := results.permutation_count:
        yield (
            f"The whole procedure was rerun on {format_count(permutation_count, 'permutation')} of the "
            "labels, respecting patients."
        )
    if results.positive_classes and len(results.classes) == 1:
        yield "Clinical usefulness was judged by decision curves [@benefit]."
    if external_cohorts := list(_describe_external_cohorts(results)):
        yield f"The saved model was then applied, one sample at a time, to {join_words(external_cohorts)}."
    if published := [
        experiment for experiment in results.experiments if experiment["protocol"] == "published"
    ]:
        experiment = published[0]
        steps = [f"prepared the features {TIMING_PHRASES[experiment['recipe']['timing']]}"]
        if any(entry["method"] != "none" for entry in experiment["resamplings"]):
            steps.append(f"resampled {TIMING_PHRASES[experiment['resamplings'][0]['timing']]}")
        yield f"For comparison only, the original paper's order of steps {join_words(steps)}."


def _describe_external_cohorts(results: Results) -> Iterator[str]:
    for row in filter_rows(results.get_table("cohorts"), detail="").itertuples():
        rows = filter_rows(results.predictions, cohort=row.cohort, label=next(iter(results.classes)))
        class_counts = join_words(f"{count:,} {name}" for name, count in rows["truth"].value_counts().items())
        simulated = "simulated " if results.run_record["outside_origins"][row.cohort].get("simulated") else ""
        yield f"{row.samples:,.0f} {simulated}independent samples from {row.source} ({class_counts})"


def _describe_differential_expression(results: Results) -> Iterator[str]:
    if results.run_record["kind"] == "table":
        return
    contrasts = results.get_table("differential_expression")["contrast"].unique()
    contrast_text = (
        join_words(contrasts) if len(contrasts) <= MAX_LISTED_CONTRASTS else f"{len(contrasts)} contrasts"
    )
    version = (
        f" (version {results.run_record['versions']['limma']})"
        if "limma" in results.run_record["versions"]
        else ""
    )
    scope = (
        "in each cohort, joined by meta-analysis [@meta]"
        if results.data.is_cross_platform
        else "on all samples"
    )
    terms = f", adjusted for {join_words(results.adjustment_terms)}" if results.adjustment_terms else ""
    yield (
        f"Apart from the classifier, differential expression ({contrast_text}) was tested with the "
        f"moderated t-test of limma{version} [@limma] {scope}{terms}, controlling the false discovery rate "
        "[@fdr]."
    )
    if "gene_sets" in results.config:
        yield "Gene sets were tested with camera [@camera]."
