rule clean:
    """Select the samples, labels, features and scale, and fix the problems that the audit detects."""
    input:
        cohort=rules.read.output.cohort,
    output:
        data="results/{study}/work/data.pickle",
        labels="results/{study}/work/labels.pickle",
        samples="results/{study}/samples.tsv",
    log:
        "results/{study}/logs/clean.log",
    benchmark:
        "results/{study}/benchmarks/clean.tsv"
    priority: PREPARATION_PRIORITY
    conda:
        "../envs/r.yaml"
    threads: 1
    resources:
        mem_mb=RESOURCES.estimate_memory(900, 8),
        runtime=RESOURCES.estimate_runtime(5, 1),
    params:
        job=make_job_params("clean"),
    script:
        "../scripts/clean.py"
