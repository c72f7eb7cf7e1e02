"""Exit statuses, and printing a result with the status that it earns."""

import shutil
import sys
from typing import TYPE_CHECKING, NoReturn

import click

if TYPE_CHECKING:
    from sandbox.evidence.reading import Run
    from sandbox.judge.results import Result

PASSED, FAILED, UNUSABLE, INSUFFICIENT, INVALID = range(5)

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print the result as JSON, and nothing else."
)


def say_what_is_withheld(run: "Run", consequence: str) -> None:
    from sandbox.report.text import inert

    if numbers := sorted(run.withheld_trials):
        which = inert(", ".join(map(str, numbers)), 60)
        text = f"{run.folder.path}: evidence of trial{'s' * (len(numbers) > 1)} {which} is withheld."
        click.echo(f"{inert(text)} {consequence}", err=True)


def width() -> int:
    return max(min(shutil.get_terminal_size((100, 24)).columns, 120), 40)


def print_json(record: object, **more: object) -> None:
    import json

    import msgspec

    click.echo(json.dumps(msgspec.to_builtins(record) | msgspec.to_builtins(more), indent=2))


def print_text(text: str) -> None:
    """A letter that the terminal's encoding lacks must not cost the verdict."""
    click.echo(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))


def earned_by(result: "Result") -> int:
    return PASSED if result.passed else INSUFFICIENT if result.rule == 2 else FAILED


def conclude(result: "Result", *, as_json: bool, verified: bool = False, rescored: bool = False) -> NoReturn:
    from sandbox.report.terminal import render

    if as_json:
        print_json(result)
    else:
        print_text(render(result, width(), verified=verified, rescored=rescored))
    sys.exit(earned_by(result))
