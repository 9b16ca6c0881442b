rule train:
    """Tune and fit one model in each outer fold, or in a shard of them."""
    input:
        labels=rules.clean.output.labels,
        plans=rules.folds.output.plans,
        prepared=rules.features.output.prepared,
        draws=rules.resample.output.draws,
    output:
        outcomes="results/{study}/work/outcomes/{model}/{shard}-of-{shards}.zip",
    log:
        "results/{study}/logs/train/{model}/{shard}-of-{shards}.log",
    benchmark:
        "results/{study}/benchmarks/train/{model}/{shard}-of-{shards}.tsv"
    priority: TRAINING_PRIORITY
    conda:
        "../envs/r.yaml"
    threads: 1
    resources:
        mem_mb=RESOURCES.estimate_memory(1500, 1),
        runtime=RESOURCES.estimate_training_runtime(),
    params:
        job=make_job_params("train"),
    script:
        "../scripts/train.py"


rule blend:
    """Select and blend the candidates in each outer fold by their inner scores, and fit the formulas."""
    input:
        data=rules.clean.output.data,
        plans=rules.folds.output.plans,
        prepared=rules.features.output.prepared,
        outcomes=make_dependency_inputs("blend", "train", str(rules.train.output.outcomes)),
    output:
        result="results/{study}/work/cross_validation.pickle",
        models="results/{study}/work/models.pickle",
    log:
        "results/{study}/logs/blend.log",
    benchmark:
        "results/{study}/benchmarks/blend.tsv"
    priority: POSTPROCESSING_PRIORITY
    conda:
        "../envs/r.yaml"
    threads: 1
    resources:
        mem_mb=RESOURCES.estimate_memory(700, 2),
        runtime=RESOURCES.estimate_runtime(10, 2),
    params:
        job=make_job_params("blend"),
    script:
        "../scripts/blend.py"


rule final_model:
    """Assemble the models that were selected on all rows, and save them."""
    input:
        data=rules.clean.output.data,
        plans=rules.folds.output.plans,
        prepared=rules.features.output.prepared,
        outcomes=rules.blend.input.outcomes,
        models=rules.blend.output.models,
        versions=rules.features.output.versions,
    output:
        # `update` preserves the old model after a failure, and the user's files in the directory.
        model=update(directory("results/{study}/model")),
        saved=touch("results/{study}/work/model.saved"),
    log:
        "results/{study}/logs/final_model.log",
    benchmark:
        "results/{study}/benchmarks/final_model.tsv"
    priority: POSTPROCESSING_PRIORITY
    conda:
        "../envs/r.yaml"
    threads: 1
    resources:
        mem_mb=RESOURCES.estimate_memory(1500, 2),
        runtime=RESOURCES.estimate_runtime(10, 2),
    params:
        job=make_job_params("final_model"),
    script:
        "../scripts/final_model.py"


rule permute:
    """Run the full nested cross-validation on a shard of the label permutations."""
    input:
        data=rules.clean.output.data,
        outcomes=make_dependency_inputs("permute", "train", str(rules.train.output.outcomes)),
    output:
        scores="results/{study}/work/permutations/{shard}-of-{shards}.pickle",
    log:
        "results/{study}/logs/permute/{shard}-of-{shards}.log",
    benchmark:
        "results/{study}/benchmarks/permute/{shard}-of-{shards}.tsv"
    priority: TRAINING_PRIORITY
    conda:
        "../envs/r.yaml"
    threads: 1
    resources:
        mem_mb=RESOURCES.estimate_memory(1500, 20),
        runtime=RESOURCES.estimate_training_runtime(),
    params:
        job=make_job_params("permute"),
    script:
        "../scripts/permute.py"
