"""The summary in the words that the terminal and the page share. The text is not yet inert."""

from collections.abc import Iterator

from sandbox.config.urls import endpoint
from sandbox.messages import counted, first_few
from sandbox.report.traffic.records import Held, Host, Kind, TrafficRequest, TrafficSummary

_NOUNS: dict[Kind, str] = {"lookup": "look-up", "connection": "connection", "proxy": "connection"}
_MOST_NAMED = 8


def size(count: int) -> str:
    if count < 1000:
        return f"{count} B"
    scale, unit = next(((s, u) for s, u in ((1e3, "kB"), (1e6, "MB")) if count < s * 999.95), (1e9, "GB"))
    return f"{count / scale:.1f} {unit}"


def address(host: Host) -> str:
    first, *others = host.ports or (None,)
    return (
        endpoint(host.host, first) + "".join(f",{port}" for port in others[:2]) + (",…" if others[2:] else "")
    )


def role(host: Host) -> str | None:
    return host.role and f"{'the' if host.role.endswith('model') else 'a'} {host.role}"


def requests(host: Host) -> str:
    """For a host that got none, what it got instead."""
    if host.requests:
        return f"{host.requests:,}"
    kind = min(host.kinds, key=lambda each: each == "lookup")
    return counted(host.kinds[kind], _NOUNS[kind])


def asked(host: Host) -> str:
    """Whether a call asked for the host's requests. Those to the model need none."""
    counts = host.asked
    if counts.keys() == {"model", "no"}:
        return f"{counts['model']:,} model, {counts['no']:,} no"
    if "unknown" in counts:
        return "unknown"
    by_calls, total = counts.get("call", 0) + counts.get("timing", 0), sum(host.asked.values())
    if not by_calls:
        return "no" if "no" in counts else next(iter(counts))
    if by_calls < total:
        return f"{by_calls:,} of {total:,}"
    return "by timing" if "timing" in counts else "yes"


def asked_for(request: TrafficRequest) -> str:
    return {"call": "yes", "timing": "by timing"}.get(request.asked, request.asked)


def outcome(item: Host | TrafficRequest) -> str:
    """The worst, which for a host may be that of only some requests."""
    is_partly = (
        isinstance(item, Host) and item.outcome in ("refused", "waived") and "allowed" in item.outcomes
    )
    return f"{'partly ' if is_partly else ''}{item.outcome.replace('_', ' ')}"


def outcomes(host: Host) -> str:
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in host.outcomes.items())


def held(each: Held) -> str:
    return f"{each.kind} {each.name}{' (stopped)' if each.stopped else ''}"


def unknown(summary: TrafficSummary) -> Iterator[str]:
    for each in summary.unknown:
        trials = f"trial{'s' if len(each.trials) > 1 else ''} {first_few(each.trials, _MOST_NAMED)}"
        yield f"Some traffic of {trials} may be unknown: {each.reason}."


def total(summary: TrafficSummary) -> str:
    hosts = summary.hosts
    if not hosts:
        return "No traffic is known." if summary.unknown else "There was no traffic."
    parts = [
        f"{size(sum(host.bytes_sent for host in hosts))} sent",
        f"{size(sum(host.bytes_received for host in hosts))} received",
    ]
    if stopped := sum(host.bytes_stopped for host in hosts):
        parts.append(f"{size(stopped)} stopped")
    count = counted(sum(host.requests for host in hosts), "request")
    return f"{count} to {counted(len(hosts), 'host')}: {', '.join(parts)}."
