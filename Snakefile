# The same as workflow/Snakefile, where the catalog, `module` and `foldwise run` look for it.
include: "workflow/rules/stages.smk"


rule all:
    default_target: True
    input:
        list_all_outputs,
    localrule: True
