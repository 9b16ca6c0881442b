import ast
from collections import Counter
from pathlib import Path

import foldwise

PACKAGE = Path(foldwise.__file__).parent
FILES = list(PACKAGE.rglob("*.py"))
# Lowest first. The saved predictors lie below `steps`, since ETRF's step holds forests.
LAYERS = [
    *("core", "tsv", "sources", "models.predictors", "outcomes", "data", "steps", "models", "metrics"),
    *("model_selection", "audit", "inspection", "inference", "config", "papers", "report"),
    *("study", "runner", "api", "cli", "__init__", "__main__"),
]


def get_layer(parts):
    subpackage = ".".join(parts[:2])
    return LAYERS.index(subpackage if subpackage in LAYERS else parts[0])


def iter_imports(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_imports_respect_layer_order_and_isolate_snakemake():
    assert len(FILES) > 100
    for file in FILES:
        layer = get_layer(file.relative_to(PACKAGE).with_suffix("").parts)
        for package, *submodules in iter_imports(file):
            assert package != "snakemake" or file.name == "snakemake_internals.py", file
            assert package != "foldwise" or get_layer(submodules) <= layer, (file, submodules)


def test_class_names_are_unique():
    trees = [ast.parse(file.read_text(encoding="utf-8")) for file in FILES]
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_only_the_stages_and_the_published_protocol_read_step_timing():
    readers = {file.parent.name for file in FILES if ".timing" in file.read_text(encoding="utf-8")}
    assert readers == {"published", "study"}
