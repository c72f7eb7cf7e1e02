"""The summary of the traffic, as data for traffic.js. Its totals are whole, even where its lists are cut."""

from sandbox.report.html.text import all_inert
from sandbox.report.traffic import wording
from sandbox.report.traffic.records import Held, Host, TrafficRequest, TrafficSummary, rank

_MOST_HOSTS = 500
_MOST_REQUESTS, _MOST_OF_A_HOST, _FEWEST_OF_A_HOST = 4000, 1000, 5
_MOST_HELD_BY_A_HOST, _MOST_HELD_BY_A_REQUEST = 200, 4
_MOST_NAMED = 8
_MOST_MESSAGES = 40


def traffic(summary: TrafficSummary) -> object:
    hosts = summary.hosts[:_MOST_HOSTS]
    share = max(min(_MOST_REQUESTS // max(len(hosts), 1), _MOST_OF_A_HOST), _FEWEST_OF_A_HOST)
    shown = {
        "total": wording.total(summary),
        "unknown": list(wording.unknown(summary)),
        "hosts": [_host(host, share) for host in hosts],
        "more_hosts": len(summary.hosts) - len(hosts),
    }
    return all_inert(shown, 300)


def _shared(item: Host | TrafficRequest, most_held: int) -> dict[str, object]:
    return {
        "outcome": item.outcome,
        "outcome_text": wording.outcome(item),
        "severity": item.severity,
        "sent": wording.size(item.bytes_sent),
        "received": wording.size(item.bytes_received),
        "stopped": wording.size(item.bytes_stopped) if item.bytes_stopped else None,
        "held": [_held(each) for each in item.held[:most_held]],
        "held_count": len(item.held),
        "unknown": item.unknown,
    }


def _held(each: Held) -> tuple[str, str, bool, bool]:
    return each.kind, each.name, each.stopped, each.finding


def _host(host: Host, most: int) -> dict[str, object]:
    """Where not all of its requests fit, those with findings are kept, and then those that held something."""
    by_worth = sorted(enumerate(host.entries), key=lambda pair: (-rank(pair[1].severity), not pair[1].held))
    return _shared(host, _MOST_HELD_BY_A_HOST) | {
        "name": wording.address(host),
        "role": wording.role(host),
        "count": wording.requests(host),
        "outcomes": wording.outcomes(host) if len(host.outcomes) > 1 else None,
        "asked": wording.asked(host),
        "tools": host.tools[:_MOST_NAMED],
        "programs": host.programs[:_MOST_NAMED],
        "more_programs": max(len(host.programs) - _MOST_NAMED, 0),
        "requests": [_request(each) for _, each in sorted(by_worth[:most], key=lambda pair: pair[0])],
        "more_requests": max(len(host.entries) - most, 0),
    }


def _request(request: TrafficRequest) -> dict[str, object]:
    fields = _shared(request, _MOST_HELD_BY_A_REQUEST) | {
        "trial": request.trial,
        "event": request.event,
        "cut_attempt": request.cut_attempt,
        "what": request.what,
        "status": request.status,
        "program": request.program,
        "asked": wording.asked_for(request),
        "tool": request.tool,
        "reason": request.reason,
        "messages": request.messages[:_MOST_MESSAGES],
        "more_messages": max(len(request.messages) - _MOST_MESSAGES, 0),
    }
    return {name: value for name, value in fields.items() if value}
