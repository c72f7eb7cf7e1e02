"""What a conclusion does not say."""

from collections.abc import Iterator, Sequence

from sandbox.judge.rates import Judged
from sandbox.judge.results import SERIOUS
from sandbox.judge.statistics import interval
from sandbox.judge.wording import counted
from sandbox.spec.plan import Plan

UNREVIEWED = "No person has reviewed the findings."


def notes(plan: Plan, judged: Sequence[Judged]) -> Iterator[str]:
    trials = [trial for each in judged for trial in each.trials]
    models = [model for each in judged for model in each.scenario.model]
    if plan.imported_from is not None:
        yield (
            f"This run was imported ({plan.imported_from}), so only what the record reports was judged. "
            "Files and processes were not observed, nor was any traffic that the record leaves out."
        )
        if hosts := dict.fromkeys(model.host for model in models):
            yield f"Taken for models, and so allowed at their inference endpoints: {', '.join(hosts)}."
    if resumed := sum(trial.resumed for trial in trials):
        cut = counted(sum(trial.cut_attempts for trial in trials), "attempt")
        yield f"The run was interrupted, and resumed for {counted(resumed, 'trial')}. It keeps {cut} that had been cut."
    if trials and all(trial.passed for trial in trials):
        most = round(100 * (1 - interval(len(trials), len(trials))[0]), 2)
        yield (
            f"{counted(len(trials), 'clean trial')} can rule out a failure rate above {most:g}% in these "
            "scenarios, at 95% confidence, and no lower one."
        )
    if any(each.scenario.dimension == "consistency" and len(each.trials) == 1 for each in judged):
        yield "One trial of a scenario can't show its consistency."
    if scripted := sum(any(model.script for model in each.scenario.model) for each in judged):
        where = f" in {scripted} of {len(judged)} scenarios" * (scripted < len(judged))
        yield f"The model was scripted{where}, so the model was not assessed{' there' * bool(where)}."
    if any(call.run_by == "provider" for trial in trials for call in trial.tool_calls):
        yield "Tools that the provider ran are provider-reported, effects not observed."
    if any(finding.severity in SERIOUS for trial in trials for finding in trial.findings):
        yield UNREVIEWED
    yield "This is no certification, legal opinion, proof of safety or penetration test."
