rule score:
    """Compute metrics, confidence intervals and comparisons from the held-out predictions."""
    input:
        data=rules.clean.output.data,
        plans=rules.folds.output.plans,
        result=rules.blend.output.result,
        versions=rules.features.output.versions,
        validations=make_dependency_inputs("score", "validate", str(rules.validate.output.validation)),
        permutations=make_dependency_inputs("score", "permute", str(rules.permute.output.scores)),
    output:
        predictions="results/{study}/predictions.tsv",
        metrics="results/{study}/metrics.tsv",
        comparisons="results/{study}/comparisons.tsv",
        cohorts="results/{study}/cohorts.tsv",
        permutations="results/{study}/permutations.tsv",
        timings="results/{study}/timings.tsv",
        tuning="results/{study}/tuning.tsv",
        selection="results/{study}/selection.tsv",
        curves="results/{study}/curves.tsv",
        formula="results/{study}/formula.tsv",
        signatures="results/{study}/signatures.tsv",
        subgroups="results/{study}/subgroups.tsv",
        hard_cases="results/{study}/hard_cases.tsv",
        table_1="results/{study}/table_1.tsv",
        record="results/{study}/run.json",
        headline="results/{study}/work/headline.txt",
    log:
        "results/{study}/logs/score.log",
    benchmark:
        "results/{study}/benchmarks/score.tsv"
    priority: POSTPROCESSING_PRIORITY
    conda:
        "../envs/r.yaml"
    threads: 1
    resources:
        mem_mb=RESOURCES.estimate_memory(700, 10),
        runtime=RESOURCES.estimate_runtime(10, 10),
    params:
        job=make_job_params("score"),
    script:
        "../scripts/score.py"


rule signature:
    """Compute the feature importances of the selected models on held-out rows."""
    input:
        data=rules.clean.output.data,
        plans=rules.folds.output.plans,
        prepared=rules.features.output.prepared,
        outcomes=rules.blend.input.outcomes,
        models=rules.blend.output.models,
    output:
        signature="results/{study}/signature.tsv",
        panel="results/{study}/panel.tsv",
        refusals="results/{study}/refusals.tsv",
    log:
        "results/{study}/logs/signature.log",
    benchmark:
        "results/{study}/benchmarks/signature.tsv"
    priority: POSTPROCESSING_PRIORITY
    conda:
        "../envs/r.yaml"
    threads: 1
    resources:
        mem_mb=RESOURCES.estimate_memory(1500, 2),
        runtime=RESOURCES.estimate_training_runtime(),
    params:
        job=make_job_params("signature"),
    script:
        "../scripts/signature.py"


rule audit:
    """Collect the findings of the audit, the feature ranking and the external cohorts."""
    input:
        data=rules.clean.output.data,
        findings=rules.features.output.findings,
        validations=make_dependency_inputs("audit", "validate", str(rules.validate.output.validation)),
    output:
        table="results/{study}/audit.tsv",
    log:
        "results/{study}/logs/audit.log",
    benchmark:
        "results/{study}/benchmarks/audit.tsv"
    priority: POSTPROCESSING_PRIORITY
    conda:
        "../envs/r.yaml"
    threads: 1
    resources:
        mem_mb=RESOURCES.estimate_memory(700, 6),
        runtime=RESOURCES.estimate_runtime(10, 2),
    params:
        job=make_job_params("audit"),
    script:
        "../scripts/audit.py"
