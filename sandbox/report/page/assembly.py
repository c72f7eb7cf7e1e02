"""Putting the page together."""

import base64
import gzip
import html
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

import msgspec

from sandbox.evidence import layout
from sandbox.evidence.reading import Run
from sandbox.judge.results import Result
from sandbox.report.page.detail import Detail
from sandbox.report.page.overview import by_interest, overview
from sandbox.report.page.texts import Room
from sandbox.report.text import inert

MOST_DETAILED_TRIALS = 200
_ROW_CHARACTERS, _TEXT_CHARACTERS = 12_000_000, 4_000_000
_SCRIPTS = ("elements.js", "overview.js", "evidence.js", "timeline.js", "views.js", "trial.js", "main.js")
_HERE = Path(__file__).parent


def page(run: Run, result: Result) -> bytes:
    style = (_HERE / "page.css").read_text("utf-8")
    script = '"use strict";\n' + "\n".join((_HERE / name).read_text("utf-8") for name in _SCRIPTS)
    policy = "default-src 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    policy += f"; style-src {_source(style)}; script-src {_source(script)}"
    title = html.escape(inert(f"{result.conclusion}: {result.image['name']}", 200))
    # With no < in it, nothing can end the element early.
    data = msgspec.json.encode(overview(run, result)).decode().replace("<", "\\u003c")
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{style}</style>
<body>
<noscript>{title}. The rest of this report needs JavaScript. Only mythos-sandbox verify is proof.</noscript>
<script type="application/json" id="overview">{data}</script>
{"".join(_details(run, result))}<script>{script}</script>
""".encode()


def with_the_run(run: Run, result: Result) -> dict[str, bytes]:
    return {layout.REPORT: page(run, result)}


def _source(content: str) -> str:
    return f"'sha256-{base64.b64encode(sha256(content.encode()).digest()).decode()}'"


def _details(run: Run, result: Result) -> Iterator[str]:
    """The worst trials get the room first."""
    trials, rows, texts = list(run.trials()), Room(_ROW_CHARACTERS), Room(_TEXT_CHARACTERS)
    for each in by_interest(result)[:MOST_DETAILED_TRIALS]:
        if (trial := trials[each.number - 1]).has_log and rows.left > 0:
            packed = gzip.compress(
                msgspec.json.encode(Detail(trial, each, rows, texts).as_data()), 2, mtime=0
            )
            text = base64.b64encode(packed).decode()
            yield f'<script type="application/gzip" id="detail-{each.number}">{text}</script>\n'
