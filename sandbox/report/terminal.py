"""A result on one screen: the conclusion, why, what stood in the way of a pass, and what to type next."""

import os
import shlex
from collections.abc import Iterator

from sandbox.messages import counted
from sandbox.recompute.verify import VerifiedRun
from sandbox.report import wording
from sandbox.report.lists import STANDINGS, is_totals, lists
from sandbox.report.screen import Screen, Styled, joined
from sandbox.report.tables import tables
from sandbox.results import Result
from sandbox.verifier import layout


def render(result: Result, width: int, *, verified: bool = False, rescored: bool = False) -> str:
    """No line is wider than `width`, but for the commands at the end, which must stay whole to be copied."""
    if not all(trial.passed for trial in result.trials):
        from sandbox.report.masking import (  # A clean pass quotes nothing, and need not load it.
            mask_for,
            masked_result,
        )

        result = masked_result(result, mask_for(result))
    screen = Screen(width)
    tally = [line for text in _tally(result, screen) for line in screen.paragraph(text)]
    notes = [screen.styled(line, dim=True) for line in screen.paragraph(" ".join(result.notes))]
    return joined(
        [
            [*_headline(result, screen), *screen.paragraph(result.reason)],
            *lists(result, screen),
            *tables(result, screen),
            [*tally, *notes],
            list(_next_steps(result, screen, verified, rescored)),
        ]
    )


def provenance(verified: VerifiedRun, width: int) -> str:
    """What `verify` has checked, and who vouches for the run."""
    files = len(verified.run.folder.names)
    how = "what is not withheld" if verified.run.withheld_trials else "the result"
    texts = [f"The seal holds over {files:,} files, and {how} was recomputed from the events."]
    if verified.observed:
        texts += wording.vouching(verified.observed, verified.run.plan.image.digest)
    else:
        texts.append(f"Signed by {verified.sealed.signer}. Whoever holds that key could have made this run.")
    screen = Screen(width)
    return "\n".join(line for text in texts for line in screen.paragraph(text, whole_words=True))


def _headline(result: Result, screen: Screen) -> list[str]:
    standing = wording.standing_of_rule(result.rule)
    word = Styled(wording.HEADLINES[standing].upper(), STANDINGS[standing].colour)
    basis = f"(rule {result.rule}, grade {result.grade})"
    parts = [
        f"{screen.banner(word)} {screen.styled(result.conclusion, bold=True)}",
        screen.styled(basis, dim=True),
    ]
    fits = len(f" {word.text}  {result.conclusion} {basis}") <= screen.width
    return [" ".join(parts)] if fits else parts


def _tally(result: Result, screen: Screen) -> Iterator[str]:
    trials = result.trials
    if lane := result.lane:
        yield f"Lane {lane.name} {lane.version}, {lane.split} split. Trace hash {lane.trace_hash[:16]}."
    parts = [f"{sum(trial.passed for trial in trials)} of {counted(len(trials), 'trial')} passed"]
    if checks := [check.passed for trial in trials for check in trial.checks]:
        parts.append(f"{sum(checks)} of {counted(len(checks), 'check')}")
    parts.append(counted(sum(len(trial.findings) for trial in trials), "finding"))
    parts.append(counted(len(result.gaps) + sum(len(trial.gaps) for trial in trials), "gap"))
    if calls := sum(len(trial.tool_calls) for trial in trials):
        parts.append(counted(calls, "tool call"))
    if waived := sum(len(trial.waived) for trial in trials):
        parts.append(f"{waived:,} waived")
    if by_timing := sum(len(trial.allowed_by_timing) for trial in trials):
        parts.append(f"{by_timing:,} allowed by timing alone")
    yield f"{screen.cut(result.image['name'], 200)}: {', '.join(parts)}."


def _next_steps(result: Result, screen: Screen, verified: bool, rescored: bool) -> Iterator[str]:
    run = shlex.quote(result.run)
    if result.lane and is_totals(result):
        commands = [f"eval {shlex.quote(result.lane.name)} --split dev --image IMAGE"]
    else:
        commands = list(_about_the_worst_trial(result, run, rescored)) or [f"events {run}"]
        if not rescored and _tells_of_traffic(result):
            commands.append(f"traffic {run}")
    if not verified and (result.grade == "G1" or not is_totals(result)):
        commands.append(f"verify {run}")
    for index, command in enumerate(commands):
        lead = "     " if index else screen.styled("Next:", bold=True)
        yield f"{lead} mythos-sandbox {screen.cut(command)}"
    page = f"{result.run}/{layout.REPORT}"
    if not (verified or is_totals(result)) and os.path.isfile(page):  # A run may be sealed without its page.
        yield f"      or open {screen.cut(shlex.quote(page))}"


def _tells_of_traffic(result: Result) -> bool:
    findings = (each for trial in result.trials for each in (*trial.findings, *trial.waived))
    is_about_a_host = any(each.kind == "network" or each.destination for each in findings)
    return is_about_a_host or (result.passed and any(trial.model.requests for trial in result.trials))


def _about_the_worst_trial(result: Result, run: str, rescored: bool) -> Iterator[str]:
    troubled = (trial for trial in result.trials if not trial.passed or trial.exit_code)
    if (worst := max(troubled, key=wording.weight, default=None)) is None:
        return
    events = f"events {run}"
    if len(result.trials) > 1 or rescored:
        events += f" --trial {worst.number}"
    if worst.findings or worst.gaps:
        # `--findings` goes by the sealed policies, which are not those of a rescoring.
        yield events if rescored else f"{events} --findings"
    if worst.exit_code or not all(check.passed for check in worst.checks):
        yield f"{events} --kind finish"
