"""A forked job starts with a clean state, exits like a separate interpreter, and is isolated from others."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import psutil
import pytest

from foldwise.core.package_paths import WORKFLOW
from foldwise.models.registry import MODELS, NETWORKS
from foldwise.runner.forks import ForkServer
from foldwise.runner.source_analysis import list_top_level_imports


@pytest.fixture
def server():
    fork_server = ForkServer()
    yield fork_server
    fork_server.stop()


@pytest.fixture
def run(server, tmp_path):
    def run_script(code, modules=("json",), monitor=nullcontext, name="job", **environment):
        (script := tmp_path / f"{name}.py").write_text(code)
        return server.run(str(script), modules, {"TEST_DIRECTORY": str(tmp_path), **environment}, monitor)

    return run_script


@pytest.mark.parametrize(
    ("code", "exit_status"),
    [
        ("pass", 0),
        ("raise SystemExit", 0),
        ("raise SystemExit('no')", 1),
        ("1 / 0", 1),
        ("import os; os.kill(os.getpid(), 9)", -9),
    ],
)
def test_server_returns_exit_status_and_survives(run, code, exit_status):
    assert run(code) == exit_status
    assert run("pass") == 0


def test_job_inherits_imports_but_no_state_from_other_jobs(run):
    assert run("import json, os; json.mark = os.environ['MARK'] = 'x'", ["colorsys", "json", "no_such"]) == 0
    check = "assert 'colorsys' in sys.modules and not hasattr(json, 'mark') and 'MARK' not in os.environ"
    assert run(f"import json, os, sys; {check}") == 0


def test_job_runs_exit_handlers_with_its_tmpdir(run, tmp_path):
    code = "import atexit, tempfile; atexit.register(tempfile.mkstemp, '.ended')"
    assert run(code, TMPDIR=str(tmp_path)) == 0
    assert len(list(tmp_path.glob("*.ended"))) == 1


def test_jobs_run_concurrently(run, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    code = "import os, signal; signal.alarm(30); open(os.environ['TEST_DIRECTORY'] + '/fifo', {!r})"
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda mode: run(code.format(mode), name=mode), "rw")) == [0, 0]


def test_monitor_receives_job_pid(run, tmp_path):
    monitored_pids = []
    code = "import os; open(os.environ['TEST_DIRECTORY'] + '/pid', 'w', 1).write(f'{os.getpid()}\\n')"
    run(code, monitor=lambda pid: nullcontext(monitored_pids.append(pid)))
    assert monitored_pids == [int((tmp_path / "pid").read_text())]


def test_preloaded_modules_start_no_threads(run, server):
    scripts = (file.read_text() for file in (WORKFLOW / "scripts").glob("*.py"))
    models = (path.rpartition(".")[0] for name, path in MODELS.items() if name not in NETWORKS)
    run("pass", [*(module for source in scripts for module in list_top_level_imports(source)), *models])
    assert psutil.Process(server.process.pid).num_threads() == 1


def test_killed_server_is_restarted(run, server):
    run("pass")
    server.process.send_signal(signal.SIGKILL)
    server.process.wait()
    assert run("pass") == 0
