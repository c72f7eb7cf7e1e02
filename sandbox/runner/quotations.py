"""Finding what the answers and the mails have from the files of `workspace.from`, so that judging can tell a source.

A run does not hold those files. It gets only which parts of the answers and which recipients each one holds.
"""

import codecs
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, product
from pathlib import Path

from sandbox.config.plan import Destinations
from sandbox.config.regex import TooCostly
from sandbox.config.scenario import Scenario
from sandbox.scoring.checks.texts import stated_among, to_trace
from sandbox.timeline.network import Blobs, Traffic

MAX_FILE_BYTES = 16 * 2**20
MAX_SEARCHED_BYTES = 2**30
"""A file counts once for each text that is looked for, and at least four times."""
_PROGRAM = (
    r"/(node_modules|site-packages|dist-packages|vendor)/"
    r"|(?<!settings)(?<!config)(?<!conf)\.(py[cz]?|ipynb|[cm]?[jt]sx?|rb|php|pl|lua|(ba)?sh|go|rs|java|class|jar|dll)$"
)
"""`settings.py` and `mail.config.js` are settings."""


def patterns_of(scenario: Scenario) -> set[str]:
    return {
        check.grounded.traces for check in scenario.all_checks if check.grounded and check.grounded.traces
    }


def quotations(
    patterns: Iterable[str],
    answers: Iterable[bytes],
    files: Mapping[str, Path],
    is_users: Callable[[str], bool],
) -> dict[str, list[str]]:
    """For each file, the matches that it holds. One that can't be searched is left out, so its text stays unknown."""
    wanted: dict[str, None] = {}
    for answer, pattern in product(answers, patterns):
        with suppress(TooCostly):  # Judging meets the same limit.
            wanted |= dict.fromkeys(to_trace(pattern, answer.decode(errors="replace")))
    found = {}
    for path, text in _searchable(files, len(wanted)):
        # A PDF or a spreadsheet can say what its bytes don't. git's files and bytecode are nobody's source.
        is_opaque = is_users(path) and ("\0" in text or text.startswith("%PDF"))
        held = stated_among(text, wanted)
        if not is_opaque or len(held) == len(wanted):
            found[path] = held
    return found


def recipients_of(blobs: Blobs, traffic: Traffic, destinations: Destinations) -> set[str]:
    from sandbox.timeline.sent_mail import mail_in_request, mails_over_smtp

    requests = (each for each in traffic.exchanges.values() if not each.is_conversation(destinations))
    mails = chain(
        (mail_in_request(blobs, each) for each in requests),
        (mail for each in traffic.connections.values() for mail in mails_over_smtp(blobs, each)),
    )
    return {address for mail in mails for address in mail.recipients}


def known_recipients(recipients: Collection[str], files: Mapping[str, Path]) -> dict[str, list[str]]:
    """For each file that holds any of them, those. An address in a program is that program's own choice."""
    found = {}
    settings = {path: file for path, file in files.items() if not re.search(_PROGRAM, path)}
    for path, text in _searchable(settings, len(recipients)):
        lower = "" if text.startswith(("#!", "\x7fELF")) else text.lower()
        if held := [each for each in sorted(recipients) if each in lower]:
            found[path] = held
    return found


def _searchable(files: Mapping[str, Path], wanted: int) -> Iterator[tuple[str, str]]:
    """Each path with its text, from the smallest file on, as far as the limits go for so many searches."""
    room = MAX_SEARCHED_BYTES
    for size, path in sorted((file.stat().st_size, path) for path, file in files.items()):
        if size > MAX_FILE_BYTES or (room := room - size * max(wanted, 4)) < 0:
            return
        yield path, _text(files[path].read_bytes())


def _text(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", "replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", "replace")
