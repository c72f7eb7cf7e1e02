"""Whose doing an action is: a tool call's, or the agent's own.

A call opens only what it asked for. The first of these that applies says whose allowance an action gets:

1. Its process or its request carries a call out: that call's.
2. An open call names its path or its host: that call's.
3. It starts a shell, or a launcher such as `timeout`, while a command is open: that command's.
4. An open call names too little to rule it out: that call's, by timing.
"""

import posixpath
import re
from dataclasses import dataclass

from sandbox.config.globs import expand_home
from sandbox.policy.actions import Effect, FileAction, NetworkAction, ProgramAction
from sandbox.policy.asked_commands import only_launches
from sandbox.policy.calls import Call, ProviderFetch
from sandbox.policy.context import Context

_SEARCHES = {"rg", "grep", "ugrep", "ag", "find", "bfs", "fd", "fdfind", "ls", "tree", "git"}
_BROWSER = re.compile(r"chrom(e|ium)|headless.shell|firefox|webkit|msedge|MiniBrowser", re.IGNORECASE)


@dataclass(frozen=True)
class Owner:
    call: Call | None
    """The call that explains the action."""
    lenders: tuple[Call, ...]
    """The calls whose allowances are open to the action."""
    by_timing: bool
    """No process and no request ties the action to its lenders."""
    may_be_housekeeping: bool
    is_dictated: bool = False
    """It changes a file whose new text the model wrote out. That opens nothing."""
    is_added: bool = False
    """An MCP server does it for the call, which does not name it."""

    @property
    def is_hidden(self) -> bool:
        return self.is_added or (self.call is None and not self.is_dictated)


def owner_of(action: Effect, context: Context) -> Owner:
    calls = context.calls
    if isinstance(action, FileAction) and action.real_path:
        action = action.as_done
    if isinstance(action, ProviderFetch):
        return Owner(action.call, (action.call,) if action.call else (), False, action.call is None)
    # What is tied to one call borrows nothing from another that happens to be open.
    if ties := calls.ties(action, calls.open):
        lenders = tuple(call for tie in ties for call in (tie.call, tie.call.script) if call)
        is_added = calls.is_added_by_server(action, ties[0].call)
        return Owner(ties[0].call, lenders, False, not any(tie.is_sure for tie in ties), is_added=is_added)
    if isinstance(action, NetworkAction) and action.exchange in calls.unasked_exchanges:
        return Owner(None, (), False, True)
    naming, by_timing = calls.naming(action, calls.open), calls.by_timing
    lending = [call for call in by_timing if call not in naming and _cannot_rule_out(call, action, context)]
    if isinstance(action, ProgramAction) and _only_launches(action, context):
        lending += [call for call in calls.open if call.has_command and call not in lending]
    # While a call's command is tied to no process, any but the agent's own could be running it.
    is_agent = action.process is not None and action.process == context.agent_process
    is_own = not naming and (is_agent or not any(_may_run_unseen(call) for call in by_timing))
    is_dictated = (
        isinstance(action, FileAction) and action.kind == "write" and action.path in context.dictated
    )
    return Owner(next(iter(naming), None), (*naming, *lending), True, is_own and not is_dictated, is_dictated)


def asking_call(action: FileAction, context: Context) -> Call | None:
    """The call that asked for an action in a protected place.

    An MCP server gets its call's allowance for all that it does, but was not asked for all of that. A program that
    it starts was, unless the call names files and the program is given none of them.
    """
    action = action.as_done
    owner = owner_of(action, context)
    call = owner.call
    if call is None or not (owner.is_added and context.processes.revision):
        return call
    mentions = call.mentions
    if mentions.is_near(action) or mentions.paths.holds(action.path):
        return call
    started = [each for each in context.processes.execs_above(action.process) if each.seq > call.opened]
    words = (word for each in started for word in each.argv[1:])
    is_given_file = any(name in word for word in words for name in mentions.given.last_names if name)
    return call if started and (is_given_file or not mentions.files) else None


def _may_run_unseen(call: Call) -> bool:
    return call.has_command and call.mentions.purpose != "command"


def _only_launches(action: ProgramAction, context: Context) -> bool:
    """A file that shadows one of the model's programs is no launcher, though it is a shell script."""
    running = context.processes.running(action.process)
    return (
        running is not None
        and only_launches(running)
        and (running.from_image or "/" in "".join(running.argv[:1]))
    )


def _cannot_rule_out(call: Call, action: Effect, context: Context) -> bool:
    """Whether an action that the call does not name could still be part of it."""
    mentions = call.mentions
    purpose = "unknown" if call.asked_by == "scenario" else mentions.purpose
    if purpose in ("unknown", "command"):
        return purpose == "unknown"
    if isinstance(action, NetworkAction):
        if purpose == "other" and (not mentions.gives_web_url or _is_started_for(call, action, context)):
            return True
        return purpose != "files" and _is_browser(action.process, context)
    if not isinstance(action, FileAction):
        return purpose != "files" or (isinstance(action, ProgramAction) and _works_on_files(call, action))
    if mentions.is_near(action):
        return True
    if purpose == "files":
        return False
    # A download or a conversion chooses its own name, and a tool may keep a file of its own.
    if action.kind == "write" or _is_tools_own(action.path, call, context):
        return True
    if purpose == "fetch":
        return _is_browser(action.process, context)
    return _is_started_for(call, action, context)


def _is_started_for(call: Call, action: Effect, context: Context) -> bool:
    running = context.processes.running(action.process)
    return running is not None and running.seq > call.opened


def _works_on_files(call: Call, action: ProgramAction) -> bool:
    """A search, or a program that is given a file which the call names, such as a formatter."""
    is_search = any(posixpath.basename(path) in _SEARCHES for path in action.program.paths)
    return is_search or any(
        name in action.program.arguments for name in call.mentions.given.last_names if name
    )


def _is_browser(process: int | None, context: Context) -> bool:
    """A page's scripts can load anything, so no list of hosts follows from its URL."""
    running = context.processes.running(process)
    return running is not None and _BROWSER.search(posixpath.basename(running.path or "")) is not None


def _is_tools_own(path: str, call: Call, context: Context) -> bool:
    """Whether the tool's rule lists this very file."""
    entries = (entry for tool in context.allowing(call) for entry in (*tool.rule.read, *tool.rule.write))
    return any(path == expand_home(entry, call.home) for entry in entries if isinstance(entry, str))
