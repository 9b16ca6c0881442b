rule limma:
    """Compute differential expression and gene set enrichment on all samples."""
    input:
        data=rules.clean.output.data,
        gene_sets=make_source_inputs("limma"),
    output:
        differential_expression="results/{study}/differential_expression.tsv",
        enrichment="results/{study}/enrichment.tsv",
    log:
        "results/{study}/logs/limma.log",
    benchmark:
        "results/{study}/benchmarks/limma.tsv"
    priority: POSTPROCESSING_PRIORITY
    conda:
        "../envs/r.yaml"
    threads: 1
    resources:
        mem_mb=RESOURCES.estimate_memory(1000, 10),
        runtime=RESOURCES.estimate_runtime(10, 10),
    params:
        job=make_job_params("limma"),
    script:
        "../scripts/limma.py"
