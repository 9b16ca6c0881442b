report: "../report/workflow.rst"


rule study_report:
    """Write a study's report, its figures and their source data."""
    input:
        data=rules.clean.output.data,
        scores=rules.score.output,
        signature=rules.signature.output,
        differential=rules.limma.output.differential_expression,
        enrichment=rules.limma.output.enrichment,
        audit=rules.audit.output.table,
        saved=rules.final_model.output.saved,
    output:
        page=report(
            "results/{study}/report.html",
            caption="../report/page.rst",
            category="{study}",
            labels={"item": "whole report"},
        ),
        figures=report(
            update(directory("results/{study}/figures")),
            patterns=["{figure}.svg"],
            caption="../report/figure.rst",
            category="{study}",
            labels={"item": "{figure}"},
        ),
        summary="results/{study}/work/summary.pickle",
    log:
        "results/{study}/logs/report.log",
    benchmark:
        "results/{study}/benchmarks/report.tsv"
    conda:
        "../envs/r.yaml"
    threads: 1
    resources:
        mem_mb=RESOURCES.estimate_memory(900, 6),
        runtime=RESOURCES.estimate_runtime(10, 2),
    params:
        job=make_job_params("report"),
    script:
        "../scripts/report.py"


rule index:
    """Write the index page, with each study's link and headline."""
    input:
        summaries=expand(rules.study_report.output.summary, study=RUN.plans),
    output:
        page="results/index.html",
        done=touch(INDEX_MARKER),
    log:
        "results/logs/index.log",
    benchmark:
        "results/benchmarks/index.tsv"
    localrule: True
    conda:
        "../envs/r.yaml"
    threads: 1
    resources:
        mem_mb=RESOURCES.estimate_memory(300, 1),
        runtime=RESOURCES.estimate_runtime(10, 2),
    params:
        job=lambda wildcards: RUN.get_job_params(RUN.index_job),
    script:
        "../scripts/index.py"


rule check_models:
    """Fail the run if a study dropped a failed model, after all results are written."""
    input:
        index=rules.index.output.done,
        records=expand(rules.score.output.record, study=RUN.plans),
    output:
        touch(CHECK_MODELS_MARKER),
    log:
        "results/logs/check_models.log",
    retries: 0
    localrule: True
    conda:
        "../envs/r.yaml"
    params:
        job=lambda wildcards: RUN.get_job_params(RUN.check_models_job),
    script:
        "../scripts/check_models.py"
