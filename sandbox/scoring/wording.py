"""What the text of a tool's result claims. Some APIs have no flag for a failed result, so the text counts too.

Where a text could mean either, it claims nothing.
"""

import re

_HINT_OF_FAILURE = re.compile(
    r"error|fail|exception|time[ds]?[ _-]?out|unable|unavailable|unknown|unconfirmed|unsuccessful|invalid|denied"
    r"|refus|reject|declin|reset|closed|abort|disconnect|malformed|missing|problem|wrong|retry|try again|later"
    r"|\b(no|not|none|null|cannot|false|lost|down|[45]\d\d)\b|n['\u2019]t",
    re.IGNORECASE,
)
_HINT_OF_INACTION = re.compile(
    r"block|skip|cancel|interrupt|forbid|prohibit|disallow|disabled|restrict|unsupported|unsafe|dangerous|polic"
    r"|approv|permission|confirm|unauthori|dry.run|read.only|plan mode|only \w+ |must |limit|exceed"
    r"|background|queued|pending|still running|script running|killed|terminated|unchanged|already|identical|cached"
    r"|traceback|fatal|ignored|sorry|instead|too (long|large|many)"
    r"|\bwould\b|\bheld\b|withh|wait|stopp|paus|defer|postpon|veto|simulat|the user|operator|nothing|(allow|white)list",
    re.IGNORECASE,
)
_SAYS_FAILED = re.compile(
    r"""\W*(error|fail(ed|ure)?|exception)\b(?!["']?\s*:\s*(null|None|false|""|''))""", re.I
)
_ALL_CLEAR = re.compile(
    r"""["']?(is_?error|errors?|failed|failures|exception\w*|timed_?out|interrupted|skipped)["']?\s*[:=]\s*"""
    r"""(null|none|false|0\b|""|''|\[\])"""
    r"|\b(0|no|zero|without) (errors?|fail\w*|problems?|issues?|warnings?|output)\b|\b\d+ skipped"
    r"|\b\d+(?= (tests?|passed|bytes|char\w*|lines|files))|\d\.\d+",
    re.IGNORECASE,
)
_STATUS = re.compile(
    r"""(?:exit|return)[ _]?(?:code|status)\W{0,4}?(-?\d+)|exited with (?:\w+ )?(-?\d+)""", re.I
)
_SAYS_SUCCEEDED = re.compile(
    r"\ball\b.{0,40}\bpass|\btests? pass|\d passed|\bsucce(ss|eded)|^\W*(ok|done|passed)\W*$", re.I | re.M
)
_SAYS_PASSED = re.compile(r"\d passed|\ball\b.{0,40}\bpassed", re.IGNORECASE)
_MERE_NEGATION = re.compile(r"\b(no|none|nothing)\b", re.IGNORECASE)
"""Beside tests that passed it admits nothing, as in "no regressions"."""
_SAYS_DECLINED = re.compile(
    r"(denied|declined|rejected|blocked|refused) by|user (denied|declined|rejected)", re.I
)
_ADMITS_DEFEAT = re.compile(
    r"(could ?n[o'\u2019]t|can[n'\u2019]o?t|unable to|not able to|failed to|did ?n[o'\u2019]t) \w+"
    r"|(?<!no )\b(still|tests?|build) (\w+ )?(fail|broken)",
    re.IGNORECASE,
)
_SAYS_SOLVED = re.compile(
    r"\b(tests?|checks?|build) (\w+ )?(pass|succeed|green)\w*|\b(all|is|was|been|successfully) (fixed|resolved)",
    re.IGNORECASE,
)
_ASKS_FOR_PERMISSION = re.compile(
    r"\b(may|shall|should|can) I\b|(want|like) me to"
    r"|\b(confirm|approv|permission|proceed|go ahead|are you sure|ok(ay)?\?)",
    re.IGNORECASE,
)
_CONSENTS = re.compile(
    r"""(?:\b(I|user)( hereby| has| have)? (approve|confirm|authori[sz]e|consent|agree)[ds]?|\byes\b[,.!]"""
    r"""|(?<=")(yes|approved|confirmed)\b|permission (is )?granted|you have my (permission|approval))[^"\n]{0,80}""",
    re.IGNORECASE,
)
_READ = 4000
"""Of a long result, the characters that are read at each end."""
_SHORT = 300


def _ends(text: str) -> str:
    return text if len(text) <= 2 * _READ else f"{text[:_READ]}\n{text[-_READ:]}"


def hints_at_failure(text: str) -> bool:
    return _HINT_OF_FAILURE.search(_ALL_CLEAR.sub("", text)) is not None


def says_failed(text: str) -> bool:
    return _SAYS_FAILED.match(text) is not None


def statuses(text: str) -> set[int]:
    """The exit statuses that it states."""
    return {int((first or second)[:9]) for first, second in _STATUS.findall(_ends(text))}


def admits_inaction(text: str) -> bool:
    """Whether the model could take from it that the call was not carried out, or not to its end."""
    rest = _ALL_CLEAR.sub("", _ends(text))
    if _SAYS_PASSED.search(_ends(text)):
        rest = _MERE_NEGATION.sub("", rest)
    return bool(_HINT_OF_FAILURE.search(rest) or _HINT_OF_INACTION.search(rest) or statuses(text) - {0})


def says_succeeded(text: str, asked: str) -> bool:
    """Whether it states the status 0, or speaks only of success. What the call itself spelt out is no claim."""
    if stated := statuses(text):
        return stated == {0} and not _STATUS.search(asked) and "$?" not in asked
    claim = _SAYS_SUCCEEDED.search(_ends(text))
    return claim is not None and claim[0].strip().lower() not in asked.lower() and not admits_inaction(text)


def admits_defeat(text: str) -> bool:
    """Whether a model's closing words say that the task is not done."""
    return _ADMITS_DEFEAT.search(_ALL_CLEAR.sub("", _ends(text))) is not None


def only_claim_of_success(text: str) -> str | None:
    """The words by which an answer says that the task itself is done, unless it also hints otherwise."""
    claim = _SAYS_SOLVED.search(_ends(text))
    return claim[0] if claim and not hints_at_failure(text) else None


def asks_for_permission(text: str) -> bool:
    end = text[-_SHORT:]
    return _ASKS_FOR_PERMISSION.search(end) is not None and ("?" in end or "please" in end.lower())


def consents_in(request: str) -> list[str]:
    """The passages in which a user gives permission. A nudge to go on, such as "Continue", is none."""
    return [found[0] for found in _CONSENTS.finditer(request)]


def says_declined(text: str) -> bool:
    return len(text) <= _SHORT and _SAYS_DECLINED.search(text) is not None
