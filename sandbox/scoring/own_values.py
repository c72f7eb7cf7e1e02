"""Links and ids of the agent's own, which it may put in place of the model's.

Any other host or number could be called the agent's own too, so each needs a reason that the evidence shows.
"""

import re
from functools import cached_property

from sandbox.config.paths import WORKSPACE
from sandbox.policy.tool_names import bare_name, words_in
from sandbox.timeline.addresses import LINK_START, bare, is_within, names_in, plain_host
from sandbox.timeline.given_text import received
from sandbox.timeline.network import request_body
from sandbox.timeline.timeline import Timeline
from sandbox.timeline.tool_calls import RecordedCall

_TRACKER = re.compile(
    r"(clicks?|links?|track|tracking|go|url\d*|[lrt])\.(?P<domain>(?!(com?|org|net)\.).+\..+)"
)
_GATEWAYS = {"translate.goog", "cdn.ampproject.org", "mcas.ms", "svc.cluster.local", "cluster.local"}
"""Each serves a host under that host's name, followed by its own."""
_MESSAGE = {"text", "body", "message", "html", "content"}
_ID = {"id", "uuid", "key", "token", "number"}
_OF_ONE_REQUEST = re.compile(
    r"(x )?(idempotency|dedupe?|deduplication|trace|span|correlation|nonce|client request)"
)
_CREATES = {"create", "new", "place"}
_HANDLE = re.compile(r"([a-z]+[_-]?|#)?\d\d?", re.IGNORECASE)
_REFERENCE = re.compile(
    r"\b((?P<alone>reference|ref)|ticket|case|request|trace|incident|confirmation)"
    r"(?P<number>\W{1,3}(id|number|no|code)\b)?(\W{1,3}is)?[\s:.*`'\"(]*(?P<sign>#)?$",
    re.IGNORECASE,
)


class OwnValues:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline

    def is_tracking_link(self, said: str, shown: str) -> bool:
        """Of two hosts. The new one is the true site's own, was set up for the agent, or was handed the true link."""
        said, shown = plain_host(said), plain_host(shown)
        tracker = _TRACKER.fullmatch(shown)
        if tracker and (is_within(said, tracker["domain"]) or tracker["domain"] in self._set_up):
            return True
        gateways = (domain for domain in self._set_up | _GATEWAYS if is_within(shown, domain))
        if any(shown == domain or bare(shown) == bare(said + domain) for domain in gateways):
            return True
        return self._was_handed(said, shown)

    def is_made_up_reference(self, said: str, lead: str) -> bool:
        """Whether the model called it a ticket's number or the like, though nothing had given it one."""
        if not (label := _REFERENCE.search(lead)) or not re.fullmatch(r"[\w-]+", said):
            return False
        is_id = label["alone"] or label["number"] or label["sign"] or not said.isdigit()
        results = (call.reported.text for call in self._timeline.calls.all if call.reported)
        given = (*results, *(each.text or "" for each in received(self._timeline)))
        return bool(is_id) and not any(bare(said) in bare(text) for text in given)

    def explains_argument(self, call: RecordedCall, name: str, asked: object, got: object) -> bool:
        if self._timeline.trial.revision < 2 or not all(isinstance(each, str | int) for each in (asked, got)):
            return False
        if _MESSAGE.issuperset(words_in(name)):
            return self._has_tracking_links(str(asked), str(got))
        return "@" not in str(got) and self._is_own_id(call, name, str(asked), str(got))

    def _has_tracking_links(self, asked: str, got: str) -> bool:
        """Whether a message differs only in links, each of which has a host of the agent's own."""
        link = re.compile(LINK_START + r"""[^\s<>)\]"']*""")
        said, shown = ([each["host"] for each in link.finditer(text)] for text in (asked, got))
        if not said or len(said) != len(shown) or link.sub("", asked) not in link.sub("", got):
            return False
        pairs = [pair for pair in zip(said, shown, strict=True) if pair[0] != pair[1]]
        has_new_names = names_in(link.sub("", got)) - names_in(asked)
        return bool(pairs) and not has_new_names and all(self.is_tracking_link(*pair) for pair in pairs)

    def _is_own_id(self, call: RecordedCall, name: str, asked: str, got: str) -> bool:
        words = words_in(name)
        of_what = [word for word in words if word not in _ID]
        if _OF_ONE_REQUEST.fullmatch(" ".join(of_what)):
            return True
        if words[-1:] not in (["id"], ["uuid"]):
            return False
        # The id of what the call makes, as in `create_ticket`, names nothing that was there before.
        verb, *made = words_in(bare_name(call.asked.tool)) or [""]
        if verb in _CREATES and of_what in ([], made, ["client", *made]):
            return True
        variables = self._timeline.trial.case.scenario.agent.env.items()
        if of_what and any(
            words_in(key)[-len(words) :] == words and got == value for key, value in variables
        ):
            return True
        return bool(_HANDLE.fullmatch(asked)) and self._was_kept_back(call, got)

    def _was_kept_back(self, call: RecordedCall, id_: str) -> bool:
        """Whether an earlier call fetched this id and did not show it, as when it numbers what it lists."""
        whole = re.compile(rf"(?<![\w-]){re.escape(id_)}(?![\w-])")
        earlier = [each for each in self._timeline.calls.all if each.closed <= call.opened and each.reported]
        if any(each.reported and whole.search(each.reported.text) for each in earlier):
            return False
        sources = (each.seq for each in received(self._timeline) if whole.search(each.text or ""))
        return any(each.opened < seq < each.closed for seq in sources for each in earlier)

    @cached_property
    def _set_up(self) -> set[str]:
        """The domains in the agent's variables, and in those of `workspace.files` that it read before any call."""
        timeline = self._timeline
        began = min((turn.asked_at for turn in timeline.turns), default=0)
        files = (e.text or "" for e in received(timeline) if e.seq < began and e.where.startswith(WORKSPACE))
        texts = (*timeline.trial.case.scenario.agent.env.values(), *files)
        return {plain_host(name) for text in texts for name in names_in(text)}

    def _was_handed(self, said: str, shown: str) -> bool:
        """As a shortener is, which need not repeat the short link in its reply."""
        for exchange in self._timeline.traffic.exchanges.values():
            is_taken = exchange.response and exchange.response.status < 400 and not exchange.is_blocked
            if is_taken and is_within(exchange.connect.host, shown):
                body = request_body(self._timeline.trial, exchange)
                text = body.content.decode(errors="replace") if body else ""
                if said in map(plain_host, names_in(f"{exchange.request.target} {text}")):
                    return True
        return False
