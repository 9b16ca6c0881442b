include: "common.smk"
include: "fetch.smk"
include: "read.smk"
include: "clean.smk"
include: "limma.smk"
include: "folds.smk"
include: "resample.smk"
include: "train.smk"
include: "predict.smk"
include: "score.smk"
include: "report.smk"
include: "ledger.smk"


onstart:
    RUN.on_start()


onsuccess:
    RUN.on_success()


onerror:
    RUN.on_error()
