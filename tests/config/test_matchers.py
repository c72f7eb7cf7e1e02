import posixpath
from urllib.parse import quote, unquote

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from sandbox.config import templates, urls
from sandbox.config.fields import Duration, Size
from sandbox.config.globs import Glob, GlobList, wildcard
from sandbox.config.json_schemas import violation
from sandbox.config.paths import PathPattern
from sandbox.config.programs import Program, ProgramList, ProgramPattern
from sandbox.config.urls import Hosts, host_pattern, name_in

READERS = {
    name: TypeAdapter(kind).validate_python
    for name, kind in {
        "duration": Duration,
        "size": Size,
        "host": Hosts,
        "path": PathPattern,
        "url": urls.UrlPath,
        "program": ProgramPattern,
    }.items()
}
LABELS = st.text("abc1", min_size=1, max_size=4)


def paths(names, most=5):
    return st.lists(names, min_size=1, max_size=most).map(lambda parts: "/" + "/".join(parts))


def naive(pattern, text, star, same):
    if not pattern:
        return not text
    if pattern[0] == star:
        return any(naive(pattern[1:], text[at:], star, same) for at in range(len(text) + 1))
    return bool(text) and same(pattern[0], text[0]) and naive(pattern[1:], text[1:], star, same)


def naive_name(pattern, name):
    return naive(pattern, name, "*", lambda wanted, letter: wanted in ("?", letter))


@given(st.text("a*?[]!-\\\n", max_size=5), st.lists(st.text("a[]!-\\\n", max_size=4), min_size=10))
def test_a_wildcard_agrees_with_its_definition(pattern, names):
    for name in [*names, pattern]:
        assert bool(wildcard(pattern)(name)) == naive_name(pattern, name)


@given(
    paths(st.sampled_from(["**", "**", "*", "a", "b", "a*", "?"])),
    st.lists(paths(st.sampled_from(["a", "b", "ab", ".a"]), 6), min_size=20),
)
def test_a_glob_agrees_with_its_definition(pattern, candidates):
    for path in candidates:
        assert Glob(pattern).matches(path) == naive(pattern.split("/"), path.split("/"), "**", naive_name)


def test_a_list_covers_its_folder_and_home_but_not_its_exceptions():
    globs = GlobList(["/a/**", "~/b", "!**/c"], home="/root")
    candidates = ["/a", "/a/b", "/ab", "/a/c", "/root/b", "/b"]
    assert list(filter(globs.matches, candidates)) == ["/a", "/a/b", "/root/b"]


def test_text_built_for_backtracking_gets_an_answer():
    assert not wildcard("*a" * 30 + "*b")("a" * 5000)
    assert not Glob("/**/a" * 30 + "/**/b/**").matches("/bb" + "/a" * 2000)
    assert not host_pattern("*a" * 20 + "*b").matches("a" * 253, 443)
    assert not ProgramList(["git " + "* " * 30 + "x"]).surely_matches(Program(("/git",), True, " " * 5000))
    assert not urls.surely_matches(("/**",), "/%" + "25" * 1000)
    assert templates.names_in("{{ " * 50_000) == set()


@pytest.mark.parametrize("kind", READERS)
@given(
    text=st.text("ab1.:*/[]!~ m,é", max_size=8) | paths(st.text("a.*/ ", max_size=3)) | st.text(max_size=5)
)
@example(text="/ /.")
def test_a_value_is_refused_or_reads_the_same_when_stored(kind, text):
    try:
        value = READERS[kind](text)
    except ValidationError:
        return
    assert READERS[kind](value) == value


@given(st.integers(0, 22), st.integers(0, 59), st.integers(1, 59), st.sampled_from(["", " "]))
def test_a_duration_is_the_sum_of_its_parts(hours, minutes, seconds, space):
    text = space.join([f"{hours}h", f"{minutes}{space}min", f"{seconds}S"])
    assert READERS["duration"](text) == hours * 3600 + minutes * 60 + seconds


@pytest.mark.parametrize("text", ["0", "-1", "1m 30", "1e3", "nan", "1:30", "2d", "25h", "1" * 100_000])
def test_an_ambiguous_or_absurd_duration_is_refused(text):
    with pytest.raises(ValidationError):
        READERS["duration"](text)


@given(LABELS, LABELS, st.integers(1, 65535))
def test_a_host_matches_its_own_name_and_ports_only(label, domain, port):
    name = f"{label}.{domain}.test"
    plain, under = host_pattern(f"{name.upper()}."), host_pattern(f"*.{domain}.test:{port}")
    assert name_in(f"{name.upper()}.:{port}") == name
    assert plain.matches(name, port) == (port in (80, 443))
    assert under.matches(name, port)
    assert not under.matches(name, port + 1)
    for other in (f"{domain}.test", f"{label}{domain}.test", f"{name}.evil.test", f"{name}\n"):
        assert not plain.matches(other, None)
        assert not under.matches(other, None)


@pytest.mark.parametrize("authority", ["\u212a.test", "k.test@evil.test", "evil.test#k.test", "k.test:x"])
def test_what_only_resembles_a_host_is_not_that_host(authority):
    assert name_in(authority) == authority


@given(paths(st.sampled_from(["ok", "ok", "no", "..", ".", "%2e%2E", "..%2f", "..;x", "..\\no", ""])))
def test_an_allowed_url_stays_inside_however_it_is_read(rest):
    target = f"/ok{rest}"
    served = {posixpath.normpath(path) for path in (target, unquote(target), target.replace("\\", "/"))}
    inside = [Glob("/ok/**").matches(path) for path in served]
    assert all(inside) or not urls.surely_matches(("/ok/**",), target)
    assert urls.possibly_matches(("/no/**",), target) or not any(map(Glob("/no/**").matches, served))


@given(paths(st.text("ab é@+", min_size=1, max_size=4)), st.text(max_size=8))
def test_a_plain_url_has_one_reading_whatever_its_query(path, query):
    assert urls.readings(f"{quote(path)}?{query}") == {path}


@given(LABELS, st.booleans(), st.text(max_size=8))
def test_a_bare_name_allows_only_the_images_program_but_forbids_any(name, from_image, arguments):
    program = Program((f"/usr/bin/{name}",), from_image, f"status{arguments}")
    for pattern in (name, f"{name} status*"):
        assert ProgramList([pattern]).surely_matches(program) == from_image
        assert ProgramList([pattern]).possibly_matches(program)
    assert ProgramList(["/usr/bin/*"]).surely_matches(program)
    assert not ProgramList([f"{name}x", f"{name} push*", f"/bin/{name}"]).possibly_matches(program)


def test_a_programs_path_is_read_like_any_other():
    assert [READERS["program"](text) for text in ("/usr//bin/./git  log", "/opt/")] == [
        "/usr/bin/git log",
        "/opt/**",
    ]


def test_a_limit_is_not_met_by_a_value_of_another_type():
    assert [violation({"maximum": 100}, value) is None for value in (100, 101, "5000")] == [
        True,
        False,
        False,
    ]
