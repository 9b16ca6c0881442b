"""The `foldwise` command. Each subcommand imports its heavy libraries only when it runs."""

import argparse
import atexit
import gc
import logging
import sys
from collections.abc import Sequence

from foldwise.cli import init, predict, run
from foldwise.core.errors import FoldwiseError

COMMANDS = {
    "init": (init, "look at an accession or a file, and write a config for it"),
    "run": (run, "run the workflow; all arguments go to Snakemake"),
    "predict": (predict, "classify new samples with a saved model"),
}


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    parser = argparse.ArgumentParser(prog="foldwise", description="Leak-free disease classifiers.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (module, summary) in COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=summary, description=summary))
    parsed, unknown_arguments = parser.parse_known_args(arguments)
    if parsed.command == "run":
        parsed.snakemake = arguments[1:]
    elif unknown_arguments:
        parser.error(f"unrecognized arguments: {' '.join(unknown_arguments)}")
    gc.set_threshold(100_000)  # imports and long lists of genes make many objects, and no cycles
    atexit.register(gc.freeze)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("foldwise").setLevel(logging.INFO)
    try:
        COMMANDS[parsed.command][0].run(parsed)
    except BrokenPipeError:  # the reader, such as `head`, closed the pipe
        return 0
    except (FoldwiseError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    return 0
