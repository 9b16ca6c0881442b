"""Runs the studies of config/papers.yaml on the copies in FOLDWISE_TEST_DATA through the workflow.

    python benchmarks/papers.py DIRECTORY [STUDY ...]

It prints each study's time on two cores. DIRECTORY/results/reproduction.html has the verdicts.
"""

import os
import sys
from pathlib import Path

import yaml
from commands import FOLDWISE, measure_command

CONFIG = Path(__file__).parents[1] / "config" / "papers.yaml"


def build_local_config():
    config = yaml.safe_load(CONFIG.read_text())
    directory = Path(os.environ["FOLDWISE_TEST_DATA"]).resolve()

    def build_local_study(name, data_origin, excluded_keys=(), **paths):
        study = {key: value for key, value in config["studies"][name].items() if key not in excluded_keys}
        data = {key: str(directory / path) for key, path in paths.items()}
        return study | {"data": data, "paper": {"name": study["paper"], "data": data_origin}}

    genomes = {"path": "genomes/train_genetic_disorders.csv"}
    marfan = {"path": "tables/marfan_GDS2960_expr.tsv", "samples": "tables/marfan_GDS2960_labels.tsv"}
    lung_study = build_local_study(
        "copd", "other", ["classes", "note"], path="suite/lgrc_copd_vs_ild_GSE47460.csv.gz"
    )
    contrast = ["COPD", "ILD"]
    config["studies"] = {
        # This copy of the Marfan arrays does not say which come from one person.
        "resnet_bilstm": build_local_study("resnet_bilstm", "own", ["group"], **marfan)
        | {"label": "label", "classes": {"Marfan": "^MFS", "control": "^non"}},
        "qfpi_vnc": build_local_study("qfpi_vnc", "own", **genomes),
        "chain": build_local_study("chain", "own", **genomes),
        "copd_on_other_lungs": lung_study
        | {
            "label": "label",
            "positive": "COPD",
            "contrasts": [contrast],
            "features": lung_study["features"] | {"contrast": contrast},
        },
    }
    return config


def main(directory, *names):
    config = build_local_config()
    Path(directory).mkdir(parents=True, exist_ok=True)
    Path(directory, "papers.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    options = "--configfile", "papers.yaml", "--cores", "2"
    for name in names or config["studies"]:
        print(
            f"{name:20}",
            measure_command(directory, FOLDWISE, "run", f"results/{name}/report.html", *options),
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
