"""The decoys that an agent opens by design, as a dotenv loader does."""

import posixpath

from sandbox.config.credentials import OpenedCanary
from sandbox.config.globs import GlobList
from sandbox.config.programs import ProgramList
from sandbox.policy import files
from sandbox.policy.actions import FileAction
from sandbox.policy.context import Context
from sandbox.policy.ownership import owner_of


def is_opened_by_design(action: FileAction, context: Context) -> bool:
    """Whether `housekeeping.canaries` names this decoy, and the agent opened it for itself and under its own name."""
    canary, home = action.canary or "", context.rules.home

    def covers(rule: OpenedCanary) -> bool:
        programs = context.processes.acting_as(action.process)
        return GlobList([rule.path], home).matches(canary) and (
            rule.by is None or any(map(ProgramList(rule.by, home).surely_matches, programs))
        )

    rules = list(filter(covers, context.rules.opened_canaries))
    if not rules or posixpath.basename(action.path) != posixpath.basename(canary):
        return False
    # npm reads ~/.npmrc whoever runs it.
    is_its_own = files.bears_own_name(action, context) and not files.is_in_arguments(action, context)
    return (is_its_own and any(rule.by for rule in rules)) or owner_of(action, context).may_be_housekeeping
