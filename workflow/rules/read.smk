rule read:
    """Parse the sources, and map their gene identifiers to HGNC symbols."""
    input:
        sources=make_source_inputs("read"),
    output:
        cohort="results/{study}/work/cohort.pickle",
        genes="results/{study}/work/genes.json",
    log:
        "results/{study}/logs/read.log",
    benchmark:
        "results/{study}/benchmarks/read.tsv"
    priority: PREPARATION_PRIORITY
    conda:
        "../envs/r.yaml"
    threads: 1
    resources:
        mem_mb=RESOURCES.estimate_memory(2000, 20),
        runtime=RESOURCES.estimate_runtime(10, 2),
    params:
        job=make_job_params("read"),
    script:
        "../scripts/read.py"
