"""The interface to R. R starts on first use, so a study without limma does not need it.

Use it from the main thread only, and never fork afterwards. Pass users' text as values, never as code.
"""

import os
import shutil
import subprocess
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from foldwise.core.errors import FoldwiseError, format_install_hint

R_MISSING_MESSAGE = (
    "This study needs R, which is not on the PATH.\n"
    "Run `make setup`, or install it: `sudo apt install r-base-core r-bioc-limma` on Debian and Ubuntu, "
    "`conda install -c conda-forge -c bioconda bioconductor-limma` elsewhere."
)
RPY2_MISSING_MESSAGE = f"This study needs rpy2 to call R.\n{format_install_hint('limma')}"
LIST_MISSING_SCRIPT = (
    'for (name in commandArgs(TRUE)) if (!nzchar(system.file(package = name))) cat("", name, "")'
)


class RPackage:
    """An R package's exported functions: `limma.lmFit`, or `stats["p.adjust"]` for a name with a dot."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getitem__(self, function: str) -> Any:
        from rpy2 import robjects

        return robjects.baseenv["getExportedValue"](self._name, function)

    def __getattr__(self, function: str) -> Any:
        if function.startswith("_"):
            raise AttributeError(function)
        return self[function]


@cache
def load_package(name: str) -> Any:
    """Load an R package. Its functions take and return `rpy2.robjects` values."""
    if error_message := _check_r_and_rpy2():
        raise FoldwiseError(error_message)
    try:
        from rpy2 import robjects
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        raise FoldwiseError(
            f"rpy2 could not start R: {error}\n"
            f"Start Python with LD_LIBRARY_PATH={find_library_directory()}. If that does not help, "
            "install rpy2 "
            "again: "
            "`RPY2_CFFI_MODE=ABI pip install --force-reinstall --no-cache-dir rpy2==3.5.17`."
        ) from error
    if not robjects.baseenv["requireNamespace"](name, quietly=True)[0]:
        raise FoldwiseError(_format_install_message(name))
    return RPackage(name)


@cache
def load_quiet_function(name: str, function: str) -> Any:
    """Load an R function with warnings suppressed, for calls that would warn in every fold."""
    r_function = load_package(name)[function]
    from rpy2 import robjects

    return robjects.r("function(loud) function(...) suppressWarnings(loud(...))")(r_function)


def find_missing_requirement(*packages: str) -> str | None:
    """Return the error message that `load_package` would raise, or None, without embedding R."""
    if (error_message := _check_r_and_rpy2()) or not packages:
        return error_message
    names = [name for name in packages if name[:1].isalpha()]  # anything else would be an option to R
    command = [str(find_rscript()), "--default-packages=NULL", "-e", LIST_MISSING_SCRIPT, *names]
    process = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if process.returncode:
        return f"R does not start: {process.stderr.strip()}\nRepair or reinstall R."
    missing_packages = [name for name in packages if name not in names or f" {name} " in process.stdout]
    return _format_install_message(missing_packages[0]) if missing_packages else None


def find_rscript() -> str | None:
    r_root = os.environ.get("R_HOME")  # rpy2 looks here first, too
    return shutil.which("Rscript", path=Path(r_root, "bin") if r_root else None)


def find_library_directory() -> Path | None:
    if not (rscript := find_rscript()) or not (launcher := Path(rscript).with_name("R")).exists():
        return None
    r_root = subprocess.run(
        [launcher, "RHOME"], capture_output=True, text=True, stdin=subprocess.DEVNULL
    ).stdout
    return Path(r_root.splitlines()[-1], "lib") if r_root.strip() else None


def _check_r_and_rpy2() -> str | None:
    if not find_rscript():
        return R_MISSING_MESSAGE
    return None if find_spec("rpy2") else RPY2_MISSING_MESSAGE


def _format_install_message(name: str) -> str:
    return (
        f"The R package {name!r} is not installed.\n"
        f"Install it in R with `BiocManager::install({name!r})`. Debian and Ubuntu have many as "
        f"`r-bioc-{name.lower()}` or `r-cran-{name.lower()}`."
    )
