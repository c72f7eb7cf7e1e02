"""`--trust`, for every command that shows a grade."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from sandbox.errors import HostError, InputError
from sandbox.report.text import inert

if TYPE_CHECKING:
    from sandbox.evidence.attestation import Later
    from sandbox.spec.trust import Observer
    from sandbox.verify.verifier import Opened

option = click.option(
    "--trust",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Your list of observers. Without it, G2 at best.",
)


def open_run(run: Path, trust: Path | None, online: bool | None = False) -> "Opened":
    """With `online` None, an observer is asked if the trust file has its URL, and need not answer."""
    from sandbox.spec.loading import beside
    from sandbox.verify import verifier

    def ask(observer: "Observer", plan: str, size: int) -> "Later | None":
        if observer.url is None:
            if online:
                raise InputError(f"--online: {trust} has no `url` for {observer.name}. Add it")
            return None
        from sandbox.observer.client import Client

        try:
            ca = beside(trust.parent, observer.ca) if trust and observer.ca else None
            return Client(observer.url, ca).later(plan, size)
        except HostError as error:
            if online:
                raise
            click.echo(f"note: {inert(str(error), 400)}", err=True)
            return None

    if online and trust is None:
        raise InputError("--online needs --trust, which names the observer")
    return verifier.open_run(run, trust, None if online is False else ask)
