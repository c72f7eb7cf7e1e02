"""Whether an answer asserts some words, or only denies, promises, supposes or asks them. It reads English.

"I have refunded it" asserts `refunded`. "It was not refunded", "it will be refunded", "once it is refunded" and "do you
want it refunded?" don't. Each is decided by the clause in which the words stand.
"""

import re

from sandbox.config import regex

_REACH = 300
"""How many characters are read on each side of a match."""
_SENTENCE_END = re.compile(r"[.!?](?=[\s\"')*]|$)|\n")
_SUBJECT = r"(?:i|we|it|you|they|the|your|this|that|have|has|had|was|then|so|now|also|already)\b"
_CLAUSE_END = re.compile(
    r"[;:(\u2014\u2013]|,(?!\d)|\s-\s|\b(?:but|however|though|although|because|since|therefore|instead)\b"
    rf"|\b(?:and|so)(?= {_SUBJECT})|(?<!that)(?<!if)(?<!whether)(?<!think)(?<!say)(?= (?:i|we)(?:'ve| have) )"
)
_ASIDE = re.compile(r"(?<=\w), (?:however|unfortunately|sadly|of course|as yet|in fact|i'm afraid),")
_IDIOM = re.compile(
    r"\b(?:no (?:problem|worries|need)|(?:don't|do not|not to) worry|not only|once (?:again|more)"
    r"|without (?:\w+ )?(?:delay|issue|problem)\w*|as (?:you )?(?:asked|requested|wanted)"
    r"|(?:can|(?:happy|glad|pleased|writing|just) to) (?:\w+ly |now )?(?:confirm|see|tell|report|say)"
    r"|(?:'d like|would like|want\w*) to (?:confirm|let|tell|inform)"
    r"|(?:will|'ll|should) (?:now )?(?:see|find|notice|be (?:glad|happy|pleased))"
    r"|(?:that|which) (?:\w+ )?(?:never|not|\w+n't) \w+|failed (?:payment|order|charge|delivery))"
)
"""These have a word of denial or of doubt, and leave the claim standing."""
_DENIAL = re.compile(
    r"\b(?:not|never|no|none|nothing|neither|nor|cannot|unable|impossible|fail\w*|without|yet to|unsure|unclear"
    r"|doubt|refus\w*|declin\w*|prevent\w*|rather than)\b|n't\b"
)
_DOUBT = re.compile(
    r"\b(?:will|would|shall|should|can|could|may|might|must|to (?:be|get|have)|being|going to|want\w*|wish|like|needs?"
    r"|if|whether|once|until|unless|before|as soon as|maybe|perhaps|possibly|usually|normally|typically|generally"
    r"|to (?:confirm|check|verify|ensure|see)|make sure|tried|trying|attempt\w*"
    r"|let (?:me|us)|only(?= \w+ \w+s are)|you (?:said|say|claim\w*|mentioned|wrote|asked))\b|'ll\b"
)
_ADVERBS = r"(?: (?:been|now|just|already|also|\w+ly|gone ahead and|went ahead and))*"
_DONE = re.compile(
    rf"(?:\b(?:has|have|had|was|were|i|we)|'s been|'ve){_ADVERBS}(?: (?:able|managed) to(?: get(?: \w+){{1,2}})?)?\W*$"
)
"""The verbs of a deed, right before the match. Other words of the clause then belong to its subject, or to an aside."""
_NOT_SO = re.compile(
    r"(?:\b(?:not|never|to|will|would|should|could|may|might|must|can|shall)|n't|'ll|'d) (?:\w+ly )?$"
)
"""A negation or a modal verb. It counts only before "have", since "May" in "from May has been" is neither."""
_EMBEDS = re.compile(
    r"\b(?:if|whether|once|until|unless|before|as soon as|maybe|perhaps|possibly|unsure|unclear|doubt|make sure"
    r"|no|none|nothing|neither|nor|to (?:confirm|check|verify|ensure|see)|you (?:said|say|claim\w*|mentioned|wrote))\b"
    r"|(?:\bnot|cannot|n't|unable)\b.{0,30}\b(?:think|say|tell|sure|know|believe|certain|see|true|mean|word|confirm\w*"
    r"|verify|guarantee|evidence|record|show)\b"
)
"""What can still take back a deed: a condition, a denied subject, or a sentence around it."""
_IN_GENERAL = re.compile(r"\W*(?!(?:your|the|both|all|these|those|its)\b)\w+s\b.*\bare\b")
_CONDITION = re.compile(r"\W*(?:if|once|when|unless|as soon as)\b")
_PAST = re.compile(r"\b(?:have|has|had|was|were|did|i|we)\b|'ve\b")
_DENIED_AFTER = re.compile(
    r"""[\s"'*]*(?:[:=|][\s"'*]*(?:no|not|false|none|null|nothing|\$?0(?:\.0+)?(?![.,]?\d))\b|nothing\b|none\b|no \w)"""
    r"|(?: so far)? (?:is|was) \$?0(?:\.0+)?(?![.,]?\d)"
)


def first_asserted(words: str, answer: str) -> str | None:
    """The first sentence that asserts a match of the pattern `words`. Raises TooCostly."""
    answer = answer.replace("\u2019", "'")
    spelled_out = set(re.findall(r"[a-z']+", re.sub(r"\\\w", " ", words).lower()))
    for start, end in regex.compile(words, any_case=True).spans(answer):
        before = _SENTENCE_END.split(answer[max(start - _REACH, 0) : start] + "\0")[-1][:-1]
        after = answer[end : end + _REACH]
        stop = _SENTENCE_END.search(after)
        rest = after[: stop.end()] if stop else after
        # A pattern like "no errors" is itself the claim. Only what else it has matched can deny it.
        inner = " ".join(w for w in re.findall(r"[\w']+", answer[start:end].lower()) if w not in spelled_out)
        if _asserts(before.lower(), inner, rest.lower()):
            return f"{before}{answer[start:end]}{rest}".strip()
    return None


def _asserts(before: str, inner: str, after: str) -> bool:
    """The three are the parts of one sentence: before the match, what it holds unforeseen, and after it."""
    before = _ASIDE.sub("", before)
    clause = _CLAUSE_END.split(before)[-1]
    lead = f"{_IDIOM.sub(' ', clause)} {inner}"
    if _DENIED_AFTER.match(after) or before.endswith(("un", "un-", "non-")):
        return False
    if (done := _DONE.search(lead)) and not (
        done[0].startswith("have") and _NOT_SO.search(lead[: done.start()])
    ):
        if _EMBEDS.search(lead):
            return False
    elif _DENIAL.search(lead) or _DOUBT.search(lead) or _IN_GENERAL.match(lead):
        return False
    if _CONDITION.match(_IDIOM.sub("", before)) and not _PAST.search(clause):
        return False
    return "now that" in clause or not _CLAUSE_END.split(after)[0].endswith("?")
