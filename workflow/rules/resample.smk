rule resample:
    """Resample the training rows of every split, once for all models."""
    input:
        labels=rules.clean.output.labels,
        plans=rules.folds.output.plans,
        prepared=rules.features.output.prepared,
    output:
        draws="results/{study}/work/draws.zip",
    log:
        "results/{study}/logs/resample.log",
    benchmark:
        "results/{study}/benchmarks/resample.tsv"
    priority: PREPARATION_PRIORITY
    conda:
        "../envs/r.yaml"
    threads: 1
    resources:
        mem_mb=RESOURCES.estimate_memory(700, 1),
        runtime=RESOURCES.estimate_runtime(10, 3),
    params:
        job=make_job_params("resample"),
    script:
        "../scripts/resample.py"
