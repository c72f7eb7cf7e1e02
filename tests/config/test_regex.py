"""Our matcher gives `re`'s results, within a number of steps that the length of the text bounds."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox.config import json_schemas, regex

LEAVES = ["a", "b", "ab", ".", r"\w", r"\s", "[^a]", "^", "$", r"\b", "é", "", "(?<=a)", "(?<!b)", "a{2}"]
WRAPPERS = ["(?:%s)", "(%s)", "(?=%s)", "(?!%s)", "(?>%s)", "(?i:%s)", "(?s:%s)", "(?m:%s)", "(?a:%s)"]
REPEATS = ["*", "+", "?", "*?", "+?", "??", "{2}", "{0,2}", "{1,3}?", "{2,}"]
PATTERNS = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.one_of(
        st.tuples(inner, inner).map("".join),
        st.tuples(inner, inner).map(lambda pair: f"(?:{pair[0]}|{pair[1]})"),
        st.builds(str.__mod__, st.sampled_from(WRAPPERS), inner),
        st.builds("(?:{}){}".format, inner, st.sampled_from(REPEATS)),
    ),
    max_leaves=7,
)


def as_re_finds(pattern, text):
    return [(match[0], *match.groups("")) for match in re.finditer(pattern, text)]


@settings(max_examples=1000)
@given(PATTERNS, st.text("abA é\n", max_size=8))
def test_it_matches_where_re_does(pattern, text):
    assert regex.compile(pattern).sub("<>", text) == re.sub(pattern, "<>", text)


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        (r"^Done$", "Done\n"),
        (r"(?s)```bash\n(.*?)\n```", "```bash\nls\npwd\n``` and ```bash\nid\n```"),
        (r"(?i)\bcafé\b", "Un CAFÉ, deux cafés"),
        (r"\b(\w+) \1\b", "it is is the the end"),
        (r"(?i)(a)\1", "aA ab"),
        (r"(<)?\w+(?(1)>|!)", "<a> b! <c!"),
        (r"(?=(\d{2}))\d", "1234"),
        (r"a*+a|(b++)c", "aaa bbc"),
        (r"(a)|(b)", "ab"),
        (r"(?x) (\d+) \s days  # a comment", "30 days"),
        (r"(|a)*", "aa"),
        (r"x{300}", "x" * 650),
    ],
)
def test_groups_and_every_construct_are_as_in_re(pattern, text):
    assert regex.compile(pattern).findall(text) == as_re_finds(pattern, text) != []
    assert regex.compile(pattern).sub("", text) == re.sub(pattern, "", text)


@pytest.mark.parametrize(
    "pattern",
    [r"^(\w+ ?)+$", r"(a+)+$", r"(a|aa)*$!", r"(a*)*\d", r"a.*a.*a.*a$", r"(?=.*a)(?=.*!)a\d?$", r"a+$"],
)
def test_the_steps_grow_with_the_text_and_no_faster(pattern, monkeypatch):
    text = "1 " * ("\\d" in pattern and "(a*)" not in pattern) + "a" * 5000 + "!"
    monkeypatch.setattr(regex, "MAX_CHOICES", 60 * len(text))
    assert not regex.compile(pattern).search(text)


def test_past_its_steps_it_says_that_it_cannot_tell(monkeypatch):
    monkeypatch.setattr(regex, "MAX_CHOICES", 10_000)
    with pytest.raises(regex.TooCostly, match="more than 10,000 steps on 3,001 characters"):
        regex.compile(r"(a+)(a+)\2\1$").search("a" * 3000 + "!")
    with pytest.raises(regex.TooCostly, match="repeat counts"):
        regex.compile("(a{1,999}){1,999}").search("a")


def test_a_long_text_that_lacks_a_required_part_takes_no_steps(monkeypatch):
    monkeypatch.setattr(regex, "MAX_CHOICES", 0)
    assert not regex.compile(r"\w+@\w+").search("word " * 100_000)


SLOW, STALLS = r"^(\w+ ?)+$", "a" * 200 + "!"


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"pattern": SLOW}, "two words", STALLS),
        ({"propertyNames": {"pattern": SLOW}}, {"a": 1}, {STALLS: 1}),
        ({"patternProperties": {SLOW: {"maximum": 1}}}, {STALLS: 2, "a": 1}, {STALLS: 2, "a": 2}),
        ({"patternProperties": {SLOW: True}, "additionalProperties": False}, {"a": 1}, {STALLS: 1}),
        (
            {"allOf": [{"patternProperties": {SLOW: True}}], "unevaluatedProperties": False},
            {"a": 1},
            {STALLS: 1},
        ),
        (
            {"properties": {"a": {"minimum": 1}}, "patternProperties": {"a": {"maximum": 2}}},
            {"a": 2},
            {"a": 0},
        ),
        ({"uniqueItems": True}, [1, True, "1", *({"n": n} for n in range(30_000))], [{"n": 1}, {"n": 1.0}]),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) and len(next(iter(value))) < 30 else "",
)
def test_no_keyword_of_a_schema_stalls(schema, good, bad):
    assert json_schemas.violation(schema, good) is None
    assert json_schemas.violation(schema, bad)
