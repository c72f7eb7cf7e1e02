"""Putting the page together: the shell, its style and scripts, and the run's data."""

import base64
import gzip
import html
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec

from sandbox.evidence.reader import Run, Withheld
from sandbox.report.html.overview import overview, worst_first
from sandbox.report.html.picture import Picture
from sandbox.report.html.text import Room
from sandbox.report.html.traffic import traffic
from sandbox.report.html.trial import Detail
from sandbox.report.text import inert
from sandbox.report.traffic.summary import SummaryBuilder
from sandbox.results import Result
from sandbox.scoring.unjudged import is_unjudged
from sandbox.timeline.timeline import Timeline
from sandbox.verifier import layout

_MOST_DETAILED_TRIALS = 200
_ROW_CHARACTERS, _TEXT_CHARACTERS = 12_000_000, 4_000_000
_SCRIPTS = (
    *("elements.js", "overview.js", "traffic.js", "picture.js"),
    *("evidence.js", "timeline.js", "views.js", "trial.js", "main.js"),
)
_HERE = Path(__file__).parent


def page(run: Run, result: Result) -> bytes:
    """The page ends in a digest of itself, by which exporters/output_file.py knows that nobody has edited it."""
    style = (_HERE / "page.css").read_text("utf-8")
    script = '"use strict";\n' + "\n".join((_HERE / name).read_text("utf-8") for name in _SCRIPTS)
    policy = "default-src 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    policy += f"; style-src {_hash_source(style)}; script-src {_hash_source(script)}"
    title = html.escape(inert(f"{result.conclusion}: {result.image['name']}", 200))
    details = "".join(_details(run, result, builder := SummaryBuilder(run)))
    content = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{style}</style>
<body>
<noscript>{title}. The rest of this report needs JavaScript. Only mythos-sandbox verify is proof.</noscript>
<script type="application/json" id="overview">{_as_json(overview(run, result))}</script>
<script type="application/json" id="traffic-data">{_as_json(traffic(builder.summary()))}</script>
{details}<script>{script}</script><!-- sha256:""".encode()
    return content + f"{sha256(content).hexdigest()} -->\n".encode()


def with_the_run(run: Run, result: Result) -> dict[str, bytes]:
    """The files that a run gets before it is sealed."""
    return {layout.REPORT: page(run, result)}


def _hash_source(content: str) -> str:
    """How a Content-Security-Policy allows one inline script or style."""
    return f"'sha256-{base64.b64encode(sha256(content.encode()).digest()).decode()}'"


def _as_json(data: object) -> str:
    """With no < in it, nothing can end its element early."""
    return msgspec.json.encode(data).decode().replace("<", "\\u003c")


def _details(run: Run, result: Result, builder: SummaryBuilder) -> Iterator[str]:
    """The worst trials get the room first. The traffic of every trial is gathered on the way."""
    trials, rows, texts = list(run.trials()), Room(_ROW_CHARACTERS), Room(_TEXT_CHARACTERS)
    for place, each in enumerate(worst_first(result)):
        trial, timeline, requests = trials[each.number - 1], None, None
        with suppress(Withheld):
            timeline = None if is_unjudged(each) else Timeline(trial)
        if timeline and trial.number not in run.withheld_trials:
            requests = builder.add(timeline, each)
        else:
            builder.add_unjudged(trial)
        if place < _MOST_DETAILED_TRIALS and trial.has_log and rows.left > 0:
            detail = Detail(trial, timeline, each, rows, texts).as_data()
            if timeline and requests is not None:
                detail["picture"] = Picture(timeline, each, requests).as_data()
            text = base64.b64encode(gzip.compress(msgspec.json.encode(detail), 2, mtime=0)).decode()
            yield f'<script type="application/gzip" id="detail-{each.number}">{text}</script>\n'
