"""A fork server. Jobs are forked from one process that has done their imports, which dominate most jobs.

The server only imports modules. It starts no R and no threads and reads no data, so a fork is equivalent to a
new interpreter.

multiprocessing's forkserver is not used, because it is one per process and its preloaded modules are fixed
when it starts. It would impose `job_start` on a host workflow's own processes, and a rerun of one job would
import the modules of all stages.
"""

import atexit
import gc
import os
import runpy
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from typing import NoReturn

UNKNOWN_EXIT_STATUS = 1  # reported if the connection to a job's supervisor is lost


class ForkServer:
    """The client in Snakemake's process. The server starts with the first job, and restarts if it has died.

    Args:
        server_environment: Extra environment variables for the server, for those that are read at start-up.
    """

    def __init__(self, server_environment: Mapping[str, str] | None = None) -> None:
        self.server_environment = server_environment or {}
        self.lock = threading.Lock()
        self.process: subprocess.Popen[bytes] | None = None
        atexit.register(self.stop)

    def run(
        self,
        script: str,
        modules: Sequence[str],
        environment: dict[str, str],
        monitor: Callable[[int], AbstractContextManager[object]],
    ) -> int:
        """Run a script in a fork of the server.

        Args:
            script: The script's path.
            modules: The modules that the server imports before it forks.
            environment: Extra environment variables for this job.
            monitor: Takes the job's pid, and returns a context manager that is active while the job runs.

        Returns:
            The exit status, or the negated number of the signal that killed the job.
        """
        connection, server_connection = Pipe()
        try:
            with connection:
                with self.lock, server_connection:
                    socket.send_fds(self._ensure_running(), [b"."], [server_connection.fileno()])
                connection.send((script, modules, environment))
                pid = connection.recv()
                with monitor(pid):
                    return connection.recv()
        except EOFError, ConnectionError:
            return UNKNOWN_EXIT_STATUS

    def stop(self) -> None:
        """Stop the server and wait for it, so that the jobs' CPU time counts towards this process's."""
        if self.process:
            self.request_socket.close()
            self.process.wait()

    def _ensure_running(self) -> socket.socket:
        """Start the server if it is not running, and return the socket for requests."""
        if self.process is None or self.process.poll() is not None:
            self.stop()
            self.request_socket, server_socket = socket.socketpair()
            with server_socket:
                self.process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, str(server_socket.fileno())],
                    pass_fds=[server_socket.fileno()],
                    env={**os.environ, **self.server_environment},
                )
        return self.request_socket


def _serve_requests(request_socket: socket.socket) -> None:
    supervisor_pids: list[int] = []
    while descriptors := socket.recv_fds(request_socket, 1, 1)[1]:
        with Connection(descriptors[0]) as connection, suppress(EOFError):
            script, modules, environment = connection.recv()
            for module in modules:
                with suppress(Exception):  # the job raises the same error, and reports it
                    import_module(module)
            gc.freeze()
            supervisor_pid = os.fork()
            if supervisor_pid == 0:
                request_socket.close()
                _supervise_job(connection, script, environment)
            supervisor_pids = [pid for pid in supervisor_pids if not _try_reap(pid)]
            supervisor_pids.append(supervisor_pid)
    for pid in supervisor_pids:
        os.waitpid(pid, 0)


def _try_reap(pid: int) -> bool:
    return os.waitpid(pid, os.WNOHANG)[0] != 0


def _supervise_job(connection: Connection, script: str, environment: dict[str, str]) -> NoReturn:
    """Fork the job and send its pid and exit status. Only its parent can wait, and the server must not."""
    job_pid = os.fork()
    if job_pid == 0:
        connection.close()
        os.environ.update(environment)
        tempfile.tempdir = None
        _run_script(script)
    with suppress(OSError):  # Snakemake has exited
        connection.send(job_pid)
        # WNOWAIT keeps the pid from being reused until Snakemake has stopped monitoring it.
        result = os.waitid(os.P_PID, job_pid, os.WEXITED | os.WNOWAIT)
        assert result
        connection.send(result.si_status if result.si_code == os.CLD_EXITED else -result.si_status)
        connection.poll(None)
    os.waitpid(job_pid, 0)
    os._exit(0)


def _run_script(script: str) -> NoReturn:
    """Run `script` and exit as the interpreter would, but skip the teardown of modules."""
    exit_status = 1
    try:
        atexit._clear()
        runpy.run_path(script, run_name="__main__")
        exit_status = 0
    except SystemExit as exit_request:
        exit_status = 1 if exit_request.code else 0
    except BaseException:
        traceback.print_exc()
    finally:
        atexit._run_exitfuncs()  # R removes its temporary directory
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(exit_status)


if __name__ == "__main__":
    _serve_requests(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)
