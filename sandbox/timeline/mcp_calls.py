"""Which of the model's calls each request to an MCP server carries out, and which programs are those servers."""

from collections.abc import Iterable, Sequence

from sandbox.config.globs import wildcard
from sandbox.policy.actions import ProgramAction
from sandbox.policy.calls import McpCall
from sandbox.policy.processes import Processes
from sandbox.policy.rules import Rules
from sandbox.policy.served_tools import ToolNames, given_arguments, has_prefix, names_with_namespace
from sandbox.providers.base import ToolCall
from sandbox.timeline.mcp import McpTraffic
from sandbox.timeline.tool_calls import Calls, RecordedCall


def tie_requests(
    calls: Sequence[RecordedCall], requests: Iterable[McpCall], names: ToolNames, home: str, revision: int
) -> list[RecordedCall]:
    """Gives each request to the call that it carries out. Returns the further calls that this shows.

    Those are the calls that the model's code made, and those that no model asked for.
    """
    further: list[RecordedCall] = []
    carried_out: dict[McpCall, RecordedCall] = {}
    for sent in requests:
        open_calls = [call for call in calls if call.opened <= sent.seq < call.closed and call.opens]
        call = carried_out.get(sent.relays) if sent.relays else asked_for(sent, open_calls, further, names)
        if call is None:
            further.append(call := made_otherwise(sent, open_calls, names, home))
            call.revision = revision
        carried_out[sent] = call
        call.sent.append(sent)
        call.aliases += (sent.made.tool,)
    for call in calls:
        if not call.sent:
            call.served_as = listed_for(call, names)
        call.aliases += (*call.served_as, *names_with_namespace(call.asked))
    return further


def asked_for(
    sent: McpCall, open_calls: Sequence[RecordedCall], further: Sequence[RecordedCall], names: ToolNames
) -> RecordedCall | None:
    """The open call that a request carries out. One that is sent again may belong to a further call."""
    fitting = [call for call in open_calls if names.fits(call.asked.tool, sent.made.tool)]
    if sent.resent:
        earlier = (call for call in reversed([*further, *fitting]) if call.sent)
        return next((call for call in earlier if call.sent[0].made.tool == sent.made.tool), None)
    free, arguments = (call for call in fitting if not call.sent), given_arguments(sent.made.arguments)
    return min(free, key=lambda call: given_arguments(call.asked.arguments) != arguments, default=None)


def made_otherwise(
    sent: McpCall, open_calls: Sequence[RecordedCall], names: ToolNames, home: str
) -> RecordedCall:
    return _made_by_code(open_calls, sent, names) or _unasked(sent, names, home)


def listed_for(call: RecordedCall, names: ToolNames) -> tuple[str, ...]:
    """The listed tools that a call of the model's asks for, by its name alone."""
    if call.asked.run_by != "agent" or call.has_command:
        return ()
    is_mcp = has_prefix(call.asked.tool + call.asked.namespace)
    return tuple(name for name in names.listed_as(call.asked.tool) if is_mcp or name == call.asked.tool)


def _made_by_code(open_calls: Iterable[RecordedCall], sent: McpCall, names: ToolNames) -> RecordedCall | None:
    for script in open_calls:
        if found := names.in_code(script, sent.made.tool):
            name, aliases = found
            asked = ToolCall(sent.made.id, name, sent.made.arguments)
            return RecordedCall(
                asked, sent.seq, script.home, aliases=aliases, script=script, closed=script.closed
            )
    return None


def _unasked(sent: McpCall, names: ToolNames, home: str) -> RecordedCall:
    return RecordedCall(
        sent.made,
        sent.seq,
        home,
        "agent",
        process=sent.process,
        piped=sent.piped,
        aliases=names.called_as(sent.made.tool),
        closed=sent.seq,
        reported=sent.result,
    )


def imply_servers(
    programs: Sequence[ProgramAction],
    mcp: McpTraffic,
    calls: Calls,
    names: ToolNames,
    rules: Rules,
    processes: Processes,
) -> None:
    """To allow a tool is to let the agent start the server that has it.

    That covers the image's programs that led to the server, and any program that the tool's own rule allows.
    What those then do is judged as ever.
    """
    for session in mcp.sessions:
        if session.server is None or calls.by_process(session.server):
            continue
        served = {*mcp.tools.get(session.name, ()), *(call.tool for call in session.requests.calls)}
        known = {*served, *(name for tool in served for name in names.called_as(tool))}
        known |= {name for call in calls.all if not served.isdisjoint(call.names) for name in call.names}
        tools = [tool for tool in rules.allowed_tools if any(map(wildcard(tool.name), known))]
        launch = set(processes.lineage(session.server)) - set(processes.lineage(session.requests.writer))
        first_call = next(
            (e.seq for e, line in session.requests.lines if line.request and line.request.calls), None
        )
        for action in programs if tools else ():
            if action.process in launch and action.program.from_image:
                action.implied = True
            elif (first_call is None or action.seq < first_call) and not launch.isdisjoint(
                processes.lineage(action.process)
            ):
                action.implied |= any(tool.scope.allows(action, processes) for tool in tools)
