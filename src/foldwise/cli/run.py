"""`foldwise run`: runs Snakemake on the workflow that is bundled with the package."""

import argparse
import logging
import runpy
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryFile

from foldwise.core.errors import FoldwiseError
from foldwise.core.package_paths import PROFILES_DIRECTORY, WORKFLOW


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "It reads config/config.yaml unless --configfile is given, and uses all cores unless --cores is. "
        "-n lists the jobs without running them. `--profile profiles/slurm` sends them to Slurm. "
        "See `snakemake --help` for the rest."
    )


def run(args: argparse.Namespace) -> None:
    from foldwise.config.aliases import check_config_file
    from foldwise.runner.snakemake_internals import parse_snakemake_arguments

    arguments = ["--snakefile", str(WORKFLOW / "Snakefile"), *map(_resolve_profile_path, args.snakemake)]
    options = parse_snakemake_arguments(arguments)
    for file in map(Path, options.configfile or []):
        if not file.is_file():
            raise FoldwiseError(
                f"There is no config file {file}.\n"
                "Write one with `foldwise init SOURCE`. If this is a target, put it before --configfile."
            )
        check_config_file(file)
    _check_writable(Path(options.directory or "."))
    if options.cores is None and options.jobs is None:
        arguments.insert(0, "--cores=all")
    if not (options.dryrun or options.unlock or options.nolock):
        _remove_stale_locks(Path(options.directory or "."), arguments)
    if not options.workflow_profile and not Path("profiles/default").exists():
        arguments = [*_get_default_profile_arguments(), *arguments]
    logging.root.handlers.clear()  # Snakemake installs its own handlers
    sys.argv[1:] = arguments
    runpy.run_module("snakemake", run_name="__main__")


def _check_writable(working_directory: Path) -> None:
    """Snakemake writes even in a dry run, and would print a traceback if it cannot."""
    for directory in (working_directory / ".snakemake", working_directory / "results"):
        existing_directory = next(
            path for path in (directory, *directory.absolute().parents) if path.exists()
        )
        try:
            TemporaryFile(dir=existing_directory).close()
        except OSError as error:
            raise FoldwiseError(
                f"Cannot write in {existing_directory.absolute()}: {error.strerror}.\n"
                "Run foldwise in a writable directory, or name one with --directory."
            ) from None


def _get_default_profile_arguments() -> list[str]:
    """Return the default profile as arguments, so that Snakemake does not log the profile's path."""
    import yaml

    settings = yaml.safe_load((PROFILES_DIRECTORY / "default" / "profile.yaml").read_bytes())
    return [
        "--workflow-profile=none",
        *(f"--{key}" if value is True else f"--{key}={value}" for key, value in settings.items()),
    ]


def _remove_stale_locks(directory: Path, arguments: list[str]) -> None:
    """Unlock `directory` if the run that locked it has certainly terminated."""
    from foldwise.runner.run_lock import get_unlock_warning
    from foldwise.runner.snakemake_internals import list_locks
    from foldwise.runner.terminal import RUN_STATUS

    if not directory.is_dir():
        return
    with chdir(directory):
        if not (locks := list_locks()):
            return
        RUN_STATUS.lock_message = get_unlock_warning(locks) or ""
    if not RUN_STATUS.lock_message:
        print("The last run here was killed. Resuming from where it stopped.", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "snakemake", "--unlock", *arguments], capture_output=True)


def _resolve_profile_path(argument: str) -> str:
    """Resolve profiles/NAME to the bundled profile, unless that path exists in the working directory."""
    option, equals, path = argument.rpartition("=")
    if (
        path.startswith("profiles/")
        and not Path(path).exists()
        and (PROFILES_DIRECTORY.parent / path).exists()
    ):
        return f"{option}{equals}{PROFILES_DIRECTORY.parent / path}"
    return argument
