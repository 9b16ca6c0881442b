"""Every use of Snakemake beyond its documented interface, each with its reason.

Because of this module, pyproject.toml pins Snakemake to one minor version. Each patch first checks that its
target is unchanged, and passes the jobs of a host workflow through to the original function.
"""

import argparse
import inspect
import io
import pkgutil
import shlex
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import redirect_stderr
from functools import wraps
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any, NamedTuple

from foldwise.core.errors import FoldwiseError
from foldwise.runner.forks import ForkServer
from foldwise.runner.source_analysis import list_top_level_imports

JOB_MARKER_KEY = "is_foldwise_job"  # in `params.job`; distinguishes our jobs from a host workflow's
JOB_START_MODULE = "foldwise.runner.job_start"
PREAMBLE_MODULES = ("snakemake.iocontainers", "snakemake.logging")  # Snakemake adds these to each script
SCRIPT_ATTRIBUTES = (
    *("source", "params", "resources", "bench_record"),
    *("conda_env", "container_img", "env_modules", "shadow_dir"),
)


class PatchTarget(NamedTuple):
    """A function of Snakemake that a patch replaces or depends on.

    Attributes:
        name: The function, as `module:qualified.name`.
        parameters: Its expected parameter names, or None if the patch does not call it.
        source_fragments: The parts of its source that the patch depends on.
    """

    name: str
    parameters: tuple[str, ...] | None
    source_fragments: Sequence[str]


BACKUP_OUTPUT = PatchTarget(
    "snakemake.persistence:FileBackupMixin.backup_output",
    ("self", "path"),
    ["path: Path", "shutil.copytree(path, backup_path)"],
)
RESTORE_OUTPUT = PatchTarget(
    "snakemake.persistence:FileBackupMixin.restore_output",
    ("self", "path"),
    ["path: Path) -> bool", "shutil.rmtree(path)"],
)
SCRIPT_INIT = PatchTarget(
    "snakemake.script:PythonScript.__init__", None, [f"self.{name} = {name}" for name in SCRIPT_ATTRIBUTES]
)
EXECUTE_SCRIPT = PatchTarget(
    "snakemake.script:PythonScript.execute_script",
    ("self", "fname", "edit"),
    ["py_exec = sys.executable", "self._execute_cmd(", '"{py_exec} {fname:q}"'],
)
EXECUTE_COMMAND = PatchTarget(
    "snakemake.script:PythonScript._execute_cmd", ("self", "cmd", "kwargs"), ["return shell("]
)
BENCHMARKED = PatchTarget(
    "snakemake.benchmark:benchmarked", ("pid", "benchmark_record", "interval"), ["if pid is False:"]
)
FORMAT_JOB_COMMAND = PatchTarget(
    "snakemake_interface_executor_plugins.executors.real:RealExecutor.format_job_exec",
    ("self", "job"),
    ['self.get_python_executable(), "-m snakemake"'],
)


def is_module(workflow: Any) -> bool:
    """Whether a host workflow includes foldwise. Its rules may create data files that do not exist yet."""
    return not workflow.modifier.is_main_snakefile()


def is_conda_enabled(workflow: Any) -> bool:
    """Whether jobs run in conda environments. They then have their own R, and this process needs none."""
    return any(method.name == "CONDA" for method in workflow.deployment_settings.deployment_method)


def is_local_execution(workflow: Any) -> bool:
    """Whether jobs run on this host. Jobs in a cluster's queue outlive the run that submitted them."""
    return workflow.local_exec


def get_command_line_studies(workflow: Any) -> dict[str, Any]:
    """Return the studies of --configfile. The public `config` merges them with a Snakefile's `configfile`."""
    studies = workflow.config_settings.overwrite_config.get("studies")
    return studies if isinstance(studies, dict) else {}


def list_locks() -> list[str]:
    """Identify each of Snakemake's locks by name and mtime. Snakemake does not record their owners."""
    return [f"{file.name} {file.stat().st_mtime_ns}" for file in Path(".snakemake", "locks").glob("*")]


def disable_output_backups(directories: Collection[Path]) -> None:
    """Skip Snakemake's backup of `directories`, whose files our jobs write atomically.

    Snakemake copies an `update` output before the job, and after a failure deletes it and restores the copy.
    A full disk then loses the output, and a killed job leaves a copy that blocks the next job.
    """

    def backup_output(original: Callable[..., None], persistence: Any, path: Path) -> None:
        if path not in directories:
            original(persistence, path)

    def restore_output(original: Callable[..., bool], persistence: Any, path: Path) -> bool:
        return any(path.glob("*")) if path in directories else original(persistence, path)

    _patch_method(BACKUP_OUTPUT, backup_output)
    _patch_method(RESTORE_OUTPUT, restore_output)


def enable_forked_jobs(server_environment: Mapping[str, str]) -> None:
    """Fork our jobs from a server that has `server_environment`. Snakemake would start a Python for each."""
    check_patch_target(SCRIPT_INIT)
    benchmarked = check_patch_target(BENCHMARKED)
    server = ForkServer(server_environment)

    def execute_script(original: Callable[..., None], script: Any, fname: str, edit: bool = False) -> None:
        if not _can_fork(script):
            original(script, fname, edit)
            return
        modules = [
            *list_top_level_imports(script.source),
            *script.params.job["preload_modules"],
            *PREAMBLE_MODULES,
        ]
        temporary_directory = script.resources.get("tmpdir")
        exit_status = server.run(
            fname,
            modules,
            environment={"TMPDIR": temporary_directory} if temporary_directory else {},
            monitor=lambda pid: benchmarked(
                False if script.bench_record is None else pid, script.bench_record
            ),
        )
        if exit_status:
            raise CalledProcessError(exit_status, fname)

    _patch_method(EXECUTE_SCRIPT, execute_script)


def quote_python_executable() -> None:
    """Quote the interpreter's path in our jobs' commands. Snakemake passes it to the shell unquoted."""
    quoted_executable = shlex.quote(sys.executable)
    if quoted_executable == sys.executable:
        return

    def execute_command(original: Callable[..., Any], script: Any, cmd: str, **kwargs: Any) -> Any:
        if _is_foldwise_job(script):
            cmd = cmd.replace("{py_exec}", "{py_exec:q}")
        return original(script, cmd, **kwargs)

    def format_job_command(original: Callable[..., str], executor: Any, job: Any) -> str:
        command = original(executor, job)
        if any(map(_is_foldwise_job, job.jobs if job.is_group() else [job])):
            return command.replace(f"{sys.executable} -m ", f"{quoted_executable} -m ")
        return command

    check_patch_target(EXECUTE_SCRIPT)  # it has the placeholder that `execute_command` replaces
    _patch_method(EXECUTE_COMMAND, execute_command)
    _patch_method(FORMAT_JOB_COMMAND, format_job_command)


def parse_snakemake_arguments(arguments: list[str]) -> argparse.Namespace:
    """Parse `arguments` and their profiles with Snakemake's parser, without its long usage text on errors."""
    from snakemake.cli import parse_args

    try:
        with redirect_stderr(io.StringIO()) as stderr:
            return parse_args(arguments)[1]
    except SystemExit as exit_request:
        if not exit_request.code:
            raise
        raise FoldwiseError(f"{stderr.getvalue().splitlines()[-1]}\nSee `snakemake --help`.") from None
    except Exception as error:
        raise FoldwiseError(f"Snakemake refused the arguments: {error}") from None


def check_patch_target(target: PatchTarget) -> Callable[..., Any]:
    """Return the function that `target` names, or raise FoldwiseError if it differs from `target`."""

    def make_error(problem: str) -> FoldwiseError:
        return FoldwiseError(
            f"This version of Snakemake is not supported: {target.name} {problem}.\n"
            "Install the version that foldwise requires, or upgrade foldwise."
        )

    try:
        function = pkgutil.resolve_name(target.name)
    except ImportError, AttributeError:
        raise make_error("is missing") from None
    try:
        # Both follow `__wrapped__`, so they see Snakemake's function even after it has been patched.
        parameters = tuple(inspect.signature(function).parameters)
        source = " ".join(inspect.getsource(function).split())
    except OSError, TypeError, ValueError:
        raise make_error("has no readable source") from None
    if target.parameters is not None and parameters != target.parameters:
        raise make_error(f"has the parameters {parameters}, expected {target.parameters}")
    for fragment in target.source_fragments:
        if fragment not in source:
            raise make_error(f"no longer contains `{fragment}`")
    return function


def _patch_method(target: PatchTarget, replacement: Callable[..., Any]) -> None:
    """Replace a method. `replacement` receives the original method as its first argument."""
    original = check_patch_target(target)

    @wraps(original)
    def call_replacement(*args: Any, **kwargs: Any) -> Any:
        return replacement(original, *args, **kwargs)

    class_name, _, method_name = target.name.rpartition(".")
    setattr(pkgutil.resolve_name(class_name), method_name, call_replacement)


def _is_foldwise_job(job_or_script: Any) -> bool:
    job_params = job_or_script.params.get("job")
    return isinstance(job_params, dict) and JOB_MARKER_KEY in job_params


def _can_fork(script: Any) -> bool:
    if sys.platform != "linux":  # macOS's system libraries are not fork-safe
        return False
    if script.conda_env or script.container_img or script.env_modules or script.shadow_dir:
        return False
    return _is_foldwise_job(script) and f"import {JOB_START_MODULE}" in script.source
