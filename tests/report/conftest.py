import pytest
from platforms import DiseaseSimulator
from report.browser import start_chromium
from report.studies import (
    LABEL,
    SPECIAL_NAMES,
    write_expression_files,
    write_results,
    write_special_names_table,
)

from foldwise.report.index import render_index_page

FAST_CONFIG = {
    "models": ["logistic", "naive_bayes"],
    "evaluation": {"repeats": 2, "folds": 3, "inner_folds": 2},
}


def make_nine_classes_config(input_directory):
    return (
        write_special_names_table(input_directory / "table.csv")
        | FAST_CONFIG
        | {"figure_formats": ["pdf", "png"], "note": "<script>alert(1)</script> `as typed`"}
    )


def make_two_classes_config(input_directory):
    pytest.importorskip("rpy2", reason="limma needs R")
    classes = [SPECIAL_NAMES[0], SPECIAL_NAMES[2]]
    return FAST_CONFIG | {
        "data": write_expression_files(input_directory / "training", classes),
        "label": LABEL,
        "positive": SPECIAL_NAMES[2],
        "batch": "run",
        "features": {"top": [5, 20]},
        "resampling": ["none", "up"],
        "protocols": ["leak_free", "published"],
        "permutations": 2,
        "exclude": ["=S0<0>", "=S0<1>"],
        "clinical": "run",
        "subgroups": "run",
        "prevalence": 0.2,
        "operating_point": {"sensitivity": 0.8},
        "signatures": {"known": {"up": [SPECIAL_NAMES[0]], "down": [SPECIAL_NAMES[1], "absent"]}},
        "learning_curve": [0.5],
        "validate": {
            "elsewhere": {
                "data": write_expression_files(input_directory / "outside", classes, shift=2, seed=1)
            }
        },
    }


def make_two_labels_config(_):
    return {
        "data": {"simulated": "genomes"},
        "label": ["Genetic Disorder", "Disorder Subclass"],
        "paper": "chain",
        "models": ["nearest_centroid"],
        "evaluation": {"holdout": 0.2, "inner_folds": 0},
        "sweep": {"evaluation.holdout": [0.2, 0.3]},
    }


def make_swept_config(input_directory):
    search = {"budget": 4, "space": {"C": [0.1, 10.0]}}
    return write_special_names_table(input_directory / "table.csv") | {
        "classes": {"ill": "myeloid", "well": "SUM|CAPITAL|value"},
        "evaluation": {"folds": 2, "repeats": 1, "inner_folds": 2},
        "models": ["logistic", {"model": "logistic", "name": "blunt", "params": {"C": 0.0001}}],
        "variants": {
            "=whole": {},
            "sizes": {"sweep": {"evaluation.sample_size": [60, 120]}},
            "searched": {"features": {"search": 8}, "models": [{"model": "logistic", "search": search}]},
        },
    }


def make_cohorts_config(input_directory):
    pytest.importorskip("rpy2", reason="limma needs R")
    blocks = DiseaseSimulator(0, effect=0.5).simulate_cohorts(5)
    for name, block in blocks.items():
        block["data"].to_csv(input_directory / f"{name}.csv")
        block["data"] = {"path": str(input_directory / f"{name}.csv")}
    validate = {"later": blocks.pop("site4"), "broken": blocks["site0"] | {"label": "absent"}}
    return {"cohorts": blocks, "label": "label", "models": ["logistic"], "validate": validate}


CONFIG_BUILDERS = {
    "nine_classes": make_nine_classes_config,
    "two_classes": make_two_classes_config,
    "two_labels": make_two_labels_config,
    "swept": make_swept_config,
    "cohorts": make_cohorts_config,
}


@pytest.fixture(scope="session")
def build_study(tmp_path_factory):
    """A function that builds a named study and its report once, and returns its results directory."""
    root = tmp_path_factory.mktemp("results")
    summaries = {}

    def build(name):
        if name not in summaries:
            config = CONFIG_BUILDERS[name](tmp_path_factory.mktemp("inputs"))
            summaries[name] = write_results(root / name, **config)
            (root / "index.html").write_text(render_index_page(list(summaries.values())), encoding="utf-8")
        return root / name

    return build


@pytest.fixture(params=CONFIG_BUILDERS)
def study_directory(request, build_study):
    return build_study(request.param)


@pytest.fixture(scope="session")
def browser():
    chromium = start_chromium()
    if chromium is None:
        pytest.skip("install chromium and chromedriver to test the pages in a browser")
    yield chromium
    chromium.quit()
