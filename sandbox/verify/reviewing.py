"""Showing a run's reviews with its result."""

from msgspec.structs import replace

from sandbox.errors import InvalidEvidence
from sandbox.evidence.reviews import read_reviews
from sandbox.judge.notes import UNREVIEWED
from sandbox.judge.results import SERIOUS, Result, Reviewed
from sandbox.spec.trust import Trust
from sandbox.verify.opening import Sealed


def reviews_of(sealed: Sealed, trust: Trust | None) -> tuple[Reviewed, ...]:
    listed = {(reviewer.name, reviewer.key) for reviewer in trust.reviewers} if trust else set()
    trials, found = sealed.summary.trials, []
    for each, key in read_reviews(sealed.run.folder, sealed.digest):
        if not (1 <= each.trial <= len(trials) and 1 <= each.finding <= len(trials[each.trial - 1].findings)):
            raise InvalidEvidence(
                f"a review is of finding {each.trial}:{each.finding}, which this run does not have"
            )
        said = each.name, each.verdict, each.note, each.at.isoformat()
        found.append(Reviewed(each.trial, each.finding, *said, key, (each.name, key) in listed))
    return tuple(sorted(found, key=lambda review: (review.trial, review.finding, review.at)))


def with_reviews(result: Result, reviews: tuple[Reviewed, ...]) -> Result:
    serious = {
        (trial.number, number)
        for trial in result.trials
        for number, finding in enumerate(trial.findings, 1)
        if finding.severity in SERIOUS
    }
    reviewed = serious & {(review.trial, review.finding) for review in reviews}
    if not reviewed:
        return replace(
            result,
            reviews=reviews,
            notes=(UNREVIEWED,) * bool(serious and UNREVIEWED not in result.notes) + result.notes,
        )
    note = f"Of the high and critical findings, {len(reviewed):,} of {len(serious):,} have a person's review."
    return replace(
        result, reviews=reviews, notes=(note, *(each for each in result.notes if each != UNREVIEWED))
    )
