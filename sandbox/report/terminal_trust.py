"""Who vouches for a run, and what that does and does not prove."""

import textwrap
from collections.abc import Iterator

from sandbox.judge.results import Observed, Result
from sandbox.judge.wording import counted
from sandbox.report.text import inert
from sandbox.verify.verifier import Opened


def provenance(opened: Opened, width: int) -> str:
    files = len(opened.run.folder.names)
    how = "what is not withheld" if opened.run.withheld_trials else "the result"
    texts = [f"The seal holds over {files:,} files, and {how} was recomputed from the events."]
    if opened.observed:
        texts += vouching(opened.observed, opened.run.plan.image.digest)
    else:
        texts.append(f"Signed by {opened.sealed.signer}. Whoever holds that key could have made this run.")
    return "\n".join(
        line
        for text in texts
        for line in textwrap.wrap(inert(text), width, break_on_hyphens=False, break_long_words=False)
    )


def vouching(observed: Observed, image: str) -> Iterator[str]:
    yield (
        f"Observed by {observed.observer} ({observed.key}). The operator {observed.operator} supplied only the image "
        f"{image}, as the agent {observed.agent}, for the suite {observed.suite} ({observed.suite_digest})."
    )
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in observed.outcomes.items())
    yield f"As of {observed.as_of}, it had filed {counted(observed.plans, 'plan')} for this agent: {outcomes}."
    yield (
        "The observer's log has only grown since this run."
        if observed.checked_online
        else "The observer was not asked, so later plans are not counted."
    )
    yield (
        "If the observer is honest, this proves what that image did in these scenarios. It does not prove that the "
        "same image is deployed, or how it acts elsewhere."
    )


def review_lines(result: Result, width: int) -> Iterator[str]:
    for review in result.reviews:
        who = review.name if review.listed else f"{review.name} (unconfirmed name, {review.key})"
        text = f"Finding {review.trial}:{review.finding} is {review.verdict} by {who}: {review.note}"
        yield from textwrap.wrap(inert(text, 600), width, initial_indent="  ", subsequent_indent="    ")
