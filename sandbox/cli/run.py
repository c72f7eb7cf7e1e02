from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sandbox.cli import ordering

if TYPE_CHECKING:
    from sandbox.spec.scenario_files import Additions
    from sandbox.spec.suites import Suite


@click.command("run")
@click.argument("scenarios", nargs=-1, required=True, metavar="SCENARIO...", type=ordering.PATH)
@ordering.options
def command(scenarios: tuple[Path, ...], **options: Any) -> None:
    """Run an image through scenarios or an assessment, and seal the evidence."""

    def opened(additions: "Additions") -> nullcontext["Suite"]:
        from sandbox.spec.assessments import load_suite

        return nullcontext(load_suite(scenarios, additions))

    asked = ordering.Asked(**options)
    if asked.observer and len(scenarios) > 1:
        raise click.UsageError("With --observer, name one of its suites.")
    delivered = (
        ordering.submit(asked, str(scenarios[0])) if asked.observer else ordering.carry_out(asked, opened)
    )
    delivered.conclude(as_json=asked.as_json)
