"""Exit statuses, and printing a result with the status that it earns."""

import os
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

import click

from sandbox.errors import HostError

if TYPE_CHECKING:
    from sandbox.evidence.reader import Run
    from sandbox.results import Result

PASSED, FAILED, UNUSABLE, INSUFFICIENT, INVALID, INTERNAL_ERROR = range(6)
BROKEN_PIPE = 141
"""What a shell reports of a program that SIGPIPE ended."""

VERBOSE = "verbose"
"""The key in the context's `meta` that --verbose sets."""

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print the result as JSON, and nothing else."
)


def agent_ran() -> threading.Event:
    """Set once an agent may have run for this command, which then never exits with UNUSABLE."""
    event: threading.Event = click.get_current_context().meta.setdefault("agent_ran", threading.Event())
    return event


def is_verbose() -> bool:
    context = click.get_current_context(silent=True)
    return context is not None and VERBOSE in context.meta


def say_what_is_withheld(run: "Run", consequence: str) -> None:
    from sandbox.report.text import inert

    if numbers := sorted(run.withheld_trials):
        which = inert(", ".join(map(str, numbers)), 60)
        noun = "trial" if len(numbers) == 1 else "trials"
        text = f"{run.folder.path}: evidence of {noun} {which} is withheld."
        click.echo(f"{inert(text)} {consequence}", err=True)


def width() -> int:
    return max(min(shutil.get_terminal_size((100, 24)).columns, 120), 40)


def print_json(record: object, **more: object) -> None:
    import json

    import msgspec

    click.echo(json.dumps(msgspec.to_builtins(record) | msgspec.to_builtins(more), indent=2))


def print_text(text: str) -> None:
    """Prints text, with an escape for any letter that the terminal's encoding lacks. One must not cost the verdict."""
    click.echo(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))


@contextmanager
def printing_sealed(result: "Result") -> Iterator[None]:
    """What the block prints says where a new run is. If it can't be written, the error must say that."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise HostError(
            f"standard output: {error.strerror}. The run is sealed in {result.run}, but its result was not shown"
        ) from error


def tell(line: str) -> None:
    """Says on standard error what is going on."""
    from sandbox.report.text import inert

    click.echo(inert(line), err=True)


def print_error(message: str) -> None:
    from sandbox.report.text import inert

    label = "error:" if os.environ.get("NO_COLOR") else click.style("error:", fg="red", bold=True)
    click.echo(f"{label} {inert(message, 2000)}", err=True)


def earned_by(result: "Result") -> int:
    if result.passed:
        return PASSED
    return INSUFFICIENT if result.rule == 2 else FAILED


def conclude(result: "Result", *, as_json: bool, verified: bool = False, rescored: bool = False) -> NoReturn:
    from sandbox.report.terminal import render

    if as_json:
        print_json(result)
    else:
        print_text(render(result, width(), verified=verified, rescored=rescored))
    sys.exit(earned_by(result))
