"""Each patch of Snakemake checks its target, and passes a host workflow's jobs through."""

import pkgutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import snakemake.script
from snakemake.persistence import FileBackupMixin
from snakemake.script import PythonScript
from snakemake_interface_executor_plugins.executors.real import RealExecutor

from foldwise.core.errors import FoldwiseError
from foldwise.runner import snakemake_internals as internals
from foldwise.runner.run import WorkflowRun

PYTHON_WITH_SPACE = "/my python/bin/python"
FOLDWISE_PARAMS = {"job": {internals.JOB_MARKER_KEY: True}}
HOST_PARAMS = {"job": {"name": "host"}}
PATCHES = {
    "backups": lambda: internals.disable_output_backups({Path("results/s/model")}),
    "forks": lambda: internals.enable_forked_jobs({}),
    "quoting": internals.quote_python_executable,
}
PATCH_TARGETS = [
    ("backups", internals.BACKUP_OUTPUT),
    ("backups", internals.RESTORE_OUTPUT),
    ("forks", internals.SCRIPT_INIT),
    ("forks", internals.BENCHMARKED),
    ("forks", internals.EXECUTE_SCRIPT),
    ("quoting", internals.EXECUTE_SCRIPT),
    ("quoting", internals.EXECUTE_COMMAND),
    ("quoting", internals.FORMAT_JOB_COMMAND),
]
# A function for each expected signature, with another body.
REWRITTEN_FUNCTIONS = {
    None: lambda self: None,
    ("self", "path"): lambda self, path: None,
    ("self", "job"): lambda self, job: None,
    ("self", "cmd", "kwargs"): lambda self, cmd, **kwargs: None,
    ("self", "fname", "edit"): lambda self, fname, edit: None,
    ("pid", "benchmark_record", "interval"): lambda pid, benchmark_record, interval: None,
}


def resolve_attribute(target):
    """Return the class or module that has the target, and the attribute's name."""
    module_name, _, qualified_name = target.name.partition(":")
    class_name, _, attribute = qualified_name.rpartition(".")
    return pkgutil.resolve_name(f"{module_name}:{class_name}"), attribute


def make_job(params):
    return SimpleNamespace(params=params, is_group=lambda: False)


@pytest.fixture(autouse=True)
def isolated_snakemake(monkeypatch):
    """Undo the patches after each test, and use a Python path that needs quoting."""
    for _, target in PATCH_TARGETS:
        owner, attribute = resolve_attribute(target)
        monkeypatch.setattr(owner, attribute, getattr(owner, attribute))
    monkeypatch.setattr(sys, "executable", PYTHON_WITH_SPACE)


@pytest.fixture
def shell_commands(monkeypatch):
    commands = []
    monkeypatch.setattr(snakemake.script, "shell", lambda command, **_: commands.append(command))
    return commands


@pytest.mark.parametrize("patch", PATCHES)
def test_patch_accepts_installed_snakemake_repeatedly(patch):
    PATCHES[patch]()
    PATCHES[patch]()  # a host workflow may include the module twice


@pytest.mark.parametrize(("patch", "target"), PATCH_TARGETS)
def test_patch_rejects_changed_source(monkeypatch, patch, target):
    monkeypatch.setattr(*resolve_attribute(target), REWRITTEN_FUNCTIONS[target.parameters])
    with pytest.raises(FoldwiseError, match=f"{target.name} no longer contains"):
        PATCHES[patch]()


@pytest.mark.parametrize(("patch", "target"), [pair for pair in PATCH_TARGETS if pair[1].parameters])
def test_patch_rejects_changed_signature(monkeypatch, patch, target):
    monkeypatch.setattr(*resolve_attribute(target), lambda renamed: None)
    with pytest.raises(FoldwiseError, match=f"{target.name} has the parameters .*renamed.*expected"):
        PATCHES[patch]()


@pytest.mark.parametrize(
    "target", [internals.BACKUP_OUTPUT, internals.BENCHMARKED, internals.FORMAT_JOB_COMMAND]
)
def test_missing_target_stops_run_with_short_error(monkeypatch, target):
    monkeypatch.delattr(*resolve_attribute(target))
    monkeypatch.setattr(internals, "is_module", lambda workflow: True)
    monkeypatch.setattr(internals, "is_conda_enabled", lambda workflow: True)
    monkeypatch.setattr(internals, "get_command_line_studies", lambda workflow: {})
    with pytest.raises(SystemExit, match=f"{target.name} is missing") as exit_info:
        WorkflowRun(None, {"studies": {"s": {"data": {"path": "s.csv"}, "label": "status"}}})
    assert len(exit_info.value.code.splitlines()) == 2


def test_only_host_outputs_are_backed_up(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    persistence = FileBackupMixin()
    persistence.path = Path(".snakemake")
    PATCHES["backups"]()
    for directory in (Path("results/s/model"), Path("host_model")):
        directory.mkdir(parents=True)
        (directory / "file").write_text("old")
        persistence.backup_output(directory)
        (directory / "file").write_text("new")
        assert persistence.restore_output(directory)
    assert Path("results/s/model/file").read_text() == "new"
    assert Path("host_model/file").read_text() == "old"


@pytest.mark.parametrize(
    ("params", "shadow_directory", "expected_command"),
    [
        (HOST_PARAMS, None, "{py_exec} {fname:q}"),
        ({}, None, "{py_exec} {fname:q}"),
        (FOLDWISE_PARAMS, "shadow", "{py_exec:q} {fname:q}"),
    ],
)
def test_only_foldwise_scripts_are_quoted(shell_commands, params, shadow_directory, expected_command):
    script = PythonScript(*[None] * (PythonScript.__init__.__code__.co_argcount - 1))
    script.source = "import foldwise.runner.job_start"
    script.params = params
    script.shadow_dir = shadow_directory
    PATCHES["quoting"]()
    PATCHES["forks"]()
    script.execute_script("script.py")
    assert shell_commands == [expected_command]


def test_only_foldwise_job_commands_are_quoted(monkeypatch):
    command = f"{PYTHON_WITH_SPACE} -m snakemake"
    quoted_command = f"'{PYTHON_WITH_SPACE}' -m snakemake"
    monkeypatch.setattr(RealExecutor, "format_job_exec", lambda self, job: command)
    monkeypatch.setattr(
        internals, "FORMAT_JOB_COMMAND", internals.FORMAT_JOB_COMMAND._replace(source_fragments=[])
    )
    PATCHES["quoting"]()
    group = SimpleNamespace(jobs=[make_job(FOLDWISE_PARAMS)], is_group=lambda: True)
    assert RealExecutor.format_job_exec(None, make_job(HOST_PARAMS)) == command
    assert RealExecutor.format_job_exec(None, make_job(FOLDWISE_PARAMS)) == quoted_command
    assert RealExecutor.format_job_exec(None, group) == quoted_command
