rule fetch:
    """Download a GEO or Kaggle source into resources/."""
    input:
        make_source_inputs("fetch"),
    output:
        record="results/{study}/work/fetched/{name}.json",
    log:
        "results/{study}/logs/fetch/{name}.log",
    benchmark:
        "results/{study}/benchmarks/fetch/{name}.tsv"
    priority: PREPARATION_PRIORITY
    localrule: True
    conda:
        "../envs/r.yaml"
    threads: 1
    resources:
        mem_mb=RESOURCES.estimate_memory(700, 0),
        runtime=RESOURCES.estimate_runtime(60, 0),
    params:
        job=make_job_params("fetch"),
    script:
        "../scripts/fetch.py"
