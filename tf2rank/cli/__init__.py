"""The `tf2rank` command. Each subcommand is a file here, imported only when it runs."""

import atexit
import gc
import importlib
import os
import sys
from typing import Any

import click

from tf2rank.cli.terminal import tell
from tf2rank.errors import Error
from tf2rank.version import VERSION

COMMANDS = ("convert", "verify", "inspect", "score", "encode", "explain", "remove")
BAD_INPUT = 2
OUR_BUG = 70  # EX_SOFTWARE; Python's own 1 would read as a disagreement
INTERRUPTED = 130  # as a shell reports SIGINT; 1 would read as a disagreement


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        gc.disable()  # importing makes many objects and no garbage
        try:
            command: click.Command = getattr(importlib.import_module(f"{__name__}.{cmd_name}"), cmd_name)
        finally:
            gc.freeze()
            gc.enable()
        return command

    def main(self, *args: Any, **kwargs: Any) -> Any:
        atexit.register(gc.freeze)  # spares a process that is ending its last search for garbage
        return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # the reader, such as `head`, has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(0)
        except KeyboardInterrupt:
            tell("Interrupted.")
            ctx.exit(INTERRUPTED)
        except (Error, OSError) as error:
            tell(f"Error: {error}")
        except MemoryError:
            tell("Error: out of memory. Use a machine with more, or a smaller model.")
        except (click.ClickException, click.Abort, click.exceptions.Exit):
            raise
        except Exception:
            import traceback

            tell(f"{traceback.format_exc()}This is a bug in tf2rank, and no fault of your input. Please report it.")
            ctx.exit(OUR_BUG)
        ctx.exit(BAD_INPUT)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(VERSION, prog_name="tf2rank")
def main() -> None:
    """Compile TensorFlow SavedModels to Vespa ranking expressions, and compare them with TensorFlow.

    \b
    Example:
      tf2rank convert saved/ --query user -o app/
      tf2rank verify saved/ --package app/

    Exit status: 0 done; 1 a disagreement, or a warning under --strict; 2 bad input, or a model that cannot be
    converted; 70 a bug in tf2rank.
    """
