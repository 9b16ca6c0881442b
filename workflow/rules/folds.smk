rule folds:
    """Plan the outer and inner splits."""
    input:
        data=rules.clean.output.data,
    output:
        plans="results/{study}/work/plans.pickle",
        folds="results/{study}/folds.tsv",
    log:
        "results/{study}/logs/folds.log",
    benchmark:
        "results/{study}/benchmarks/folds.tsv"
    priority: PREPARATION_PRIORITY
    conda:
        "../envs/r.yaml"
    threads: 1
    resources:
        mem_mb=RESOURCES.estimate_memory(700, 4),
        runtime=RESOURCES.estimate_runtime(5, 1),
    params:
        job=make_job_params("folds"),
    script:
        "../scripts/folds.py"


rule features:
    """Normalise, rank (limma) and encode within every training split, once for all models."""
    input:
        data=rules.clean.output.data,
        plans=rules.folds.output.plans,
    output:
        prepared="results/{study}/work/prepared.zip",
        findings="results/{study}/work/preparation_findings.pickle",
        versions="results/{study}/work/r_versions.pickle",
    log:
        "results/{study}/logs/features.log",
    benchmark:
        "results/{study}/benchmarks/features.tsv"
    priority: PREPARATION_PRIORITY
    conda:
        "../envs/r.yaml"
    threads: 1
    resources:
        mem_mb=RESOURCES.estimate_memory(1000, 6),
        runtime=RESOURCES.estimate_runtime(20, 30),
    params:
        job=make_job_params("features"),
    script:
        "../scripts/features.py"
