rule ledger:
    """Compare the papers' claims with the scores of the studies that reproduce them."""
    input:
        scores=expand(
            [rules.score.output.metrics, rules.score.output.record],
            study=[plan.study.name for plan in RUN.paper_plans],
        ),
        claims=sorted(CLAIMS_DIRECTORY.iterdir()),
    output:
        table="results/reproduction.tsv",
        page="results/reproduction.html",
        done=touch(LEDGER_MARKER),
    log:
        "results/logs/ledger.log",
    benchmark:
        "results/benchmarks/ledger.tsv"
    localrule: True
    conda:
        "../envs/r.yaml"
    threads: 1
    resources:
        mem_mb=RESOURCES.estimate_memory(400, 10),
        runtime=RESOURCES.estimate_runtime(10, 2),
    params:
        job=lambda wildcards: RUN.get_job_params(RUN.ledger_job),
    script:
        "../scripts/ledger.py"
