"""What the shell offers for the values that click can't list by itself."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


def kinds(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from sandbox.report.listing import GROUPS, KINDS

    return sorted(name for name in (*KINDS, *GROUPS) if name.startswith(typed))


def policies(_context: click.Context, _parameter: click.Parameter, typed: str) -> list["CompletionItem"]:
    """The shipped names, or else files: bash can't be given both at once."""
    from click.shell_completion import CompletionItem

    from sandbox.spec.loading import shipped_policies

    shipped = [CompletionItem(name) for name in shipped_policies() if name.startswith(typed)]
    return shipped or [CompletionItem(typed, type="file")]
