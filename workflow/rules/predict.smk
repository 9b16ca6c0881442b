rule validate:
    """Score the final model on an external cohort."""
    input:
        data=rules.clean.output.data,
        saved=rules.final_model.output.saved,
        files=make_source_inputs("validate"),
    output:
        validation="results/{study}/work/validations/{name}.pickle",
    log:
        "results/{study}/logs/validate/{name}.log",
    benchmark:
        "results/{study}/benchmarks/validate/{name}.tsv"
    conda:
        "../envs/r.yaml"
    threads: 1
    resources:
        mem_mb=RESOURCES.estimate_memory(2000, 8),
        runtime=RESOURCES.estimate_runtime(10, 2),
    params:
        job=make_job_params("validate"),
    script:
        "../scripts/validate.py"


rule predict:
    """Classify unlabelled samples with the final model."""
    input:
        saved=rules.final_model.output.saved,
        files=make_source_inputs("predict"),
    output:
        table="results/{study}/predict/{name}.tsv",
    log:
        "results/{study}/logs/predict/{name}.log",
    benchmark:
        "results/{study}/benchmarks/predict/{name}.tsv"
    conda:
        "../envs/r.yaml"
    threads: 1
    resources:
        mem_mb=RESOURCES.estimate_memory(2000, 20),
        runtime=RESOURCES.estimate_runtime(10, 2),
    params:
        job=make_job_params("predict"),
    script:
        "../scripts/predict.py"
