"""The command group. A command's module is loaded only when it is needed, and loads the rest only when it runs."""

import atexit
import gc
import importlib
import keyword
import os
import sys
from typing import Any, cast

import click

from sandbox import __version__
from sandbox.cli import status
from sandbox.errors import EvidenceLost, HostError, InputError, InvalidEvidence
from sandbox.report.text import inert

_COMMANDS = (
    *("run", "eval", "verify", "report", "events", "export", "diff", "learn", "rescore", "import"),
    *("review", "redact", "holdout", "serve", "init", "validate", "schema", "doctor"),
)
_DEBUG = "MYTHOS_SANDBOX_DEBUG"


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            import difflib

            nearest = difflib.get_close_matches(cmd_name, _COMMANDS, n=1)
            if nearest and not ctx.resilient_parsing:
                ctx.fail(f"No such command '{inert(cmd_name)}'. Did you mean '{nearest[0]}'?")
            return None
        module = f"{cmd_name}_" if keyword.iskeyword(cmd_name) else cmd_name
        command: click.Command = importlib.import_module(f"sandbox.cli.{module}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        # Imports and events make many objects and little garbage, and at exit none needs collecting.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        # securesystemslib spends a tenth of a second on boto3 wherever it finds it, for a signer that we never use.
        if sys.modules.setdefault("boto3", cast(Any, None)) is None:
            ctx.call_on_close(lambda: sys.modules.pop("boto3", None))
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except (Exception, KeyboardInterrupt) as error:
            if os.environ.get(_DEBUG):
                raise
            message, code = _explained(error)
        click.echo(f"{click.style('error:', fg='red', bold=True)} {inert(message, 2000)}", err=True)
        raise click.exceptions.Exit(code)


def _explained(error: BaseException) -> tuple[str, int]:
    match error:
        case InvalidEvidence():
            return f"the evidence is invalid: {error}", status.INVALID
        case EvidenceLost():
            return str(error), status.INSUFFICIENT
        case InputError() | HostError():
            return str(error), status.UNUSABLE
        case KeyboardInterrupt():
            return "interrupted", status.UNUSABLE
        case OSError():
            return f"{error.filename or 'the system'}: {error.strerror or error}", status.UNUSABLE
    return f"{error!r}. This is a fault in mythos-sandbox: set {_DEBUG}=1 for a traceback", status.UNUSABLE


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="mythos-sandbox")
def main() -> None:
    """Run an unchanged AI agent in a watched container, and seal evidence of what it did.

    \b
    Exit status: 0 passed, 1 failed, 2 bad input or host,
                 3 insufficient evidence, 4 invalid evidence.
    """
