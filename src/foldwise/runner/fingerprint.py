"""Digests of the code and package versions that a job uses, so a change reruns only the affected jobs."""

import hashlib
import platform
import subprocess
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from importlib.util import find_spec, resolve_name
from pathlib import Path
from sys import stdlib_module_names

from foldwise.core import r
from foldwise.core.digest import compute_digest
from foldwise.core.files import compute_checksum
from foldwise.core.package_paths import PACKAGE_DIRECTORY, WORKFLOW
from foldwise.runner.source_analysis import summarize_file

# The distributions that an import name depends on, if they are not just the one with the same name.
DISTRIBUTIONS = {
    "bs4": ("beautifulsoup4",),
    "imblearn": ("imbalanced-learn", "scikit-learn"),
    "jax": ("jax", "jaxlib"),
    "numba": ("numba", "llvmlite"),
    "pandas": ("pandas", "numpy", "pyarrow"),
    "sklearn": ("scikit-learn", "numpy", "scipy"),
    "xgboost": ("xgboost", "xgboost-cpu"),
    "yaml": ("pyyaml",),
}
R_PACKAGES = ("base", "limma", "statmod")
R_VERSIONS_SCRIPT = (
    "for (directory in find.package(commandArgs(TRUE), quiet = TRUE))"
    ' cat(read.dcf(file.path(directory, "DESCRIPTION"), "Version"), "")'
)


@cache
def compute_fingerprint(script_name: str, *extra_modules: str) -> str:
    """Return a digest of a workflow script, `extra_modules` and their transitive imports."""
    script = summarize_file(WORKFLOW / "scripts" / f"{script_name}.py")
    pending_modules = _resolve_imports(script.imports) | set(extra_modules)
    module_digests: dict[str, str] = {}
    while pending_modules:
        module = pending_modules.pop()
        if module not in module_digests:
            module_digests[module], imported_modules = _inspect_module(module)
            pending_modules |= imported_modules
    return compute_digest(platform.python_version(), script.digest, sorted(module_digests.items()))


@cache
def get_r_package_versions(*packages: str) -> str:
    """Query the versions in an Rscript subprocess, which is ten times faster than embedding R."""
    if not (rscript := r.find_rscript()):
        return ""
    names = [name for name in packages if name[:1].isalpha()]  # R would parse any other name as an option
    command = [rscript, "--default-packages=NULL", "-e", R_VERSIONS_SCRIPT, *names]
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL).stdout


def _resolve_imports(imported_names: Iterable[str], package: str | None = None) -> set[str]:
    """Return the full names of foldwise's modules, and the top-level names of third-party packages."""
    modules: set[str] = set()
    for imported_name in imported_names:
        name = resolve_name(imported_name, package)
        top_level_name = name.partition(".")[0]
        if top_level_name == "foldwise":
            if _is_foldwise_module(name):
                modules.add(name)
        elif top_level_name not in stdlib_module_names:
            modules.add(top_level_name)
    return modules


@cache
def _is_foldwise_module(name: str) -> bool:
    return _get_module_path(name).is_file()


def _get_module_path(module: str) -> Path:
    return PACKAGE_DIRECTORY.parent / f"{module.replace('.', '/')}.py"


@cache
def _inspect_module(module: str) -> tuple[str, set[str]]:
    """Return the digest and imports of a foldwise module, or the version of a third-party one."""
    top_level_name = module.partition(".")[0]
    if top_level_name != "foldwise":
        r_versions = get_r_package_versions(*R_PACKAGES) if top_level_name == "rpy2" else ""
        return _get_package_version(top_level_name) + r_versions, set()
    path = _get_module_path(module)
    summary = summarize_file(path)
    digest = compute_digest(summary.digest, _compute_assets_checksum(path.parent / "assets"))
    return digest, _resolve_imports(summary.imports, package=module.rpartition(".")[0])


def _get_package_version(package: str) -> str:
    """Return the installed version, or a source digest if there is none, as for a user's classifier."""
    distributions = DISTRIBUTIONS.get(package, (package,))
    if versions := [version for name in distributions if (version := _get_distribution_version(name))]:
        return " ".join(versions)
    spec = find_spec(package)
    if spec and spec.submodule_search_locations:
        directories = map(Path, spec.submodule_search_locations)
        paths = [path for directory in directories for path in sorted(directory.rglob("*.py"))]
        return compute_digest([summarize_file(path).digest for path in paths if path.is_file()])
    if spec and spec.has_location and spec.origin:
        path = Path(spec.origin)
        return summarize_file(path).digest if path.suffix == ".py" else compute_checksum(path)
    return ""


@cache
def _get_distribution_version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


@cache
def _compute_assets_checksum(directory: Path) -> str:
    content = b"".join(file.read_bytes() for file in sorted(directory.rglob("[!.]*")) if file.is_file())
    return hashlib.sha256(content).hexdigest()
