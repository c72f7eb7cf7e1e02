"""The command group, and what holds for every command: `--verbose`, the umask, and errors as exit statuses.

A command's module is loaded only when it is needed, and loads the rest only when it runs.
"""

import atexit
import importlib
import keyword
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NoReturn, cast

import click

from sandbox import __version__
from sandbox.cli import status
from sandbox.errors import EvidenceLost, HostError, InputError, InternalError, InvalidEvidence
from sandbox.host.startup import quicken_imports
from sandbox.report.text import inert

_COMMANDS = (
    *("run", "eval", "verify", "report", "traffic", "events", "export", "diff", "learn", "rescore", "import"),
    *("review", "redact", "holdout", "serve", "init", "validate", "schema", "doctor"),
)
_DEBUG = "MYTHOS_SANDBOX_DEBUG"
_SHARING = ("init", "holdout")
"""A scenario and a lane's encrypted cases are for others too. `holdout` makes its other outputs private itself."""


def _become_verbose(context: click.Context, _option: click.Parameter, given: bool) -> None:
    if given and not context.resilient_parsing and not status.is_verbose():
        from sandbox.runner import verbose

        context.meta[status.VERBOSE] = True
        context.find_root().with_resource(verbose.to_stderr("main"))


_VERBOSE = click.Option(
    ["-v", "--verbose"],
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_become_verbose,
    help="Log each step, and the cause of an error, to standard error.",
)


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
        _accept_verbose(command)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _errors_as_statuses(threading.Event()):  # --help loads every command.
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        quicken_imports()
        _leave_out("boto3", ctx)
        with _errors_as_statuses(status.agent_ran()):
            return super().invoke(ctx)


def _leave_out(module: str, context: click.Context) -> None:
    """securesystemslib imports the library of each of its signers wherever it finds one, which takes long."""
    if sys.modules.setdefault(module, cast(Any, None)) is None:
        context.call_on_close(partial(sys.modules.pop, module, None))


def _accept_verbose(command: click.Command) -> None:
    """Adds --verbose to a command and to those under it, so that it may stand anywhere on the line."""
    if _VERBOSE not in command.params:
        command.params.append(_VERBOSE)
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            _accept_verbose(subcommand)


@contextmanager
def _errors_as_statuses(agent_ran: threading.Event) -> Iterator[None]:
    """Prints any error of the block as one line, and exits with its status.

    Left to themselves, Python and click exit with 1, which would say that the agent failed.
    """
    try:
        yield
    except (click.UsageError, click.exceptions.Exit, SystemExit):
        raise
    except BrokenPipeError:
        _exit(status.BROKEN_PIPE)
    except BaseException as error:
        message, code = _explained(error)
        with suppress(OSError):
            if status.is_verbose():
                _log_failure(error)
            elif os.environ.get(_DEBUG):
                sys.excepthook(type(error), error, error.__traceback__)
            status.print_error(message)
        _exit(status.INSUFFICIENT if code == status.UNUSABLE and agent_ran.is_set() else code)


def _log_failure(error: BaseException) -> None:
    from sandbox.runner import verbose

    if click.get_current_context().invoked_subcommand == "holdout":
        verbose.withhold_cases()
    verbose.RUN_LOG.info("the command failed", exc_info=error)


def _exit(code: int) -> NoReturn:
    """Exits, and drops output that can't be written. Python would otherwise replace the status with 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    raise click.exceptions.Exit(code)


def _explained(error: BaseException) -> tuple[str, int]:
    """The message and the exit status for an error."""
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
        case InternalError():
            return str(error), status.INTERNAL_ERROR
    return (
        f"{error!r}. This is a fault in mythos-sandbox: add --verbose for a traceback",
        status.INTERNAL_ERROR,
    )


@click.group(
    cls=_Commands,
    params=[_VERBOSE],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="mythos-sandbox")
@click.pass_context
def main(context: click.Context) -> None:
    """Run an unchanged AI agent in a watched container, and seal evidence of what it did.

    \b
    Exit status: 0 passed, 1 failed, 2 bad input or host (no agent ran),
                 3 insufficient evidence, 4 invalid evidence, 5 internal error.
    """
    from sandbox.evidence.output_folders import PRIVATE_UMASK

    if context.invoked_subcommand in ("run", "eval"):  # These sign with the key in a file.
        _leave_out("pkcs11", context)
    if context.invoked_subcommand not in _SHARING:
        context.call_on_close(partial(os.umask, os.umask(PRIVATE_UMASK)))


def script() -> None:
    """`main` in a process of its own, which ends without taking a thousand modules apart."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # It was closed, and the next file would take its number.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
            os.set_inheritable(getattr(sys, name).fileno(), True)
    statuses: list[int] = []

    @atexit.register  # So it runs after the other threads have ended, and after all that is registered later.
    def leave() -> None:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        if statuses:
            os._exit(statuses[0])

    try:
        main(prog_name="mythos-sandbox")
    except OSError:  # A mistake on the command line could not be printed.
        os._exit(status.UNUSABLE)
    except SystemExit as end:
        if isinstance(end.code, int):
            statuses.append(end.code)
        raise
