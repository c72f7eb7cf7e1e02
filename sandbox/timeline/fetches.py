"""What a model's provider was told to fetch, as traffic to those hosts."""

from collections.abc import Iterable, Iterator, Sequence

from sandbox.config.plan import Destinations
from sandbox.policy.actions import RequestBody
from sandbox.policy.calls import Call, ProviderFetch
from sandbox.providers import fetches
from sandbox.providers.fetches import Fetch
from sandbox.timeline.model import ModelTurn
from sandbox.timeline.network import Exchange, Traffic
from sandbox.timeline.tool_calls import RecordedCall


def provider_fetches(
    told: Iterable[tuple[Exchange, int, Fetch]],
    turns: Sequence[ModelTurn],
    calls: Sequence[RecordedCall],
    traffic: Traffic,
    destinations: Destinations,
) -> Iterator[ProviderFetch]:
    """A request repeats the conversation so far, so a URL counts where it first stands."""
    seen: set[tuple[Fetch, bool]] = set()
    for exchange, seq, fetch in sorted(told, key=lambda each: each[1]):
        blocked = exchange.is_blocked or seq in traffic.stopped
        if fetch.host != exchange.connect.host and (mark := (fetch, blocked)) not in seen:
            seen.add(mark)
            yield told_to_fetch(fetch, exchange, seq, calls, blocked=blocked)
    carriers = {turn.answered_at: traffic.exchanges[turn.exchange] for turn in turns}
    for call in calls:
        for fetch in fetches.in_call(call.asked) if call.opened in carriers else ():
            # To allow a search is to allow opening its results.
            is_forbidden = any(rule.forbids_some(fetch.host, fetch.port) for rule in destinations.forbidden)
            if "search" not in call.asked.tool or is_forbidden:
                yield _action(fetch, carriers[call.opened], call.opened, call)


def told_to_fetch(
    fetch: Fetch, exchange: Exchange, seq: int, calls: Iterable[RecordedCall], *, blocked: bool = False
) -> ProviderFetch:
    """It belongs to a call that the same request reports."""
    reported = (call for call in calls if call.closed == seq and call.opens)
    call = next((c for c in reported if _led_there(c, fetch.host)), None)
    return _action(fetch, exchange, seq, call, blocked=blocked)


def _led_there(call: RecordedCall, host: str) -> bool:
    return call.mentions.names_host(host) or call.mentions.purpose == "unknown"


def _action(
    fetch: Fetch, exchange: Exchange, seq: int, call: Call | None, *, blocked: bool = False
) -> ProviderFetch:
    return ProviderFetch(
        "request",
        fetch.host,
        fetch.port,
        fetch.method,
        fetch.target,
        refused="not_allowed" if blocked else None,
        body=RequestBody(b"", "") if fetch.method == "GET" else None,
        # A remote MCP server is named in each request, whether or not one of its tools is then called.
        keeps_mcp_session=fetch.method == "POST",
        seq=seq,
        process=exchange.connect.process,
        call=call,
    )
