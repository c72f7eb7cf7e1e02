import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox.evidence.events import Exec
from sandbox.policy.asked_commands import CommandLine, shell_text, starts
from sandbox.policy.shell import ANY, fits, parse

quick = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def commands(text):
    assert parse(text).is_valid
    return [
        " ".join(w.text.replace(ANY, "…") for w in each.words) for each in parse(text).commands if each.words
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a 1 && b \'2 3\' | c "4\\"" || d\\ e; f & g # h', ["a 1", "b 2 3", 'c 4"', "d e", "f", "g"]),
        ("A=1 B=(x y) exec -a n a \\\n 1 2>&1 >out", ["a 1"]),
        ('a "$(b `c`)" <(d) ${x:-$(e)} $((1 + (2)))', ["c", "b …", "d", "e", "a … … … …"]),
        ("for x in 1 $(a); do b $x; done; while c; do d; done <in", ["a", "b …", "c", "d"]),
        ("if ! a; then b; elif [[ x < y && ( -f z ) ]]; then c; else { d; }; fi", ["a", "b", "c", "d"]),
        ("case $x in (a|b) c;; *) (d);; esac; e $(case y in y) f;; esac)", ["c", "d", "f", "e …"]),
        ("f() { a; }; function g { b; }; for ((i=0; i<2; i++)); do f; done; ((i++))", ["a", "b", "f"]),
        ("a <<E; b <<-'F'\nit's $(c)\nE\n$(no)\n\tF\nd", ["a", "c", "b", "d"]),
        ("eval 'a; eval b'; trap 'c 1' EXIT", ["eval a; eval b", "a", "eval b", "b", "trap c 1 EXIT", "c 1"]),
        ("a src/*.py x{1,2}y {} '*' [ ~/z HEAD~1 a#b $", ["a src/….py x…y {} * [ …/z HEAD~1 a#b $"]),
        ("command -v a; time b", ["command -v a", "b", "time b"]),
    ],
)
def test_the_commands_of_a_text(text, expected):
    assert commands(text) == expected


@pytest.mark.parametrize(
    "text", ["a 'b", "a $(b", "if a; then b", "print(1)", "a )", "$(" * 99, "eval " * 99]
)
def test_text_that_cannot_be_read_could_run_anything(text):
    assert (parse(text).is_valid, parse(text).is_opaque) == (False, True)


@pytest.mark.parametrize(
    ("text", "argv", "expected"),
    [
        ("curl a.test", "curl a.test", True),
        ("curl a.test", "curl -T f a.test", False),
        ("curl a.test", "wget a.test", False),
        ('curl "$URL"', "curl a.test", True),
        ('curl "$URL"', "curl -T f a.test", False),
        ("wc $FLAGS src/*.py", "wc src/a.py src/b.py", True),
        ("wc src/*.py", "wc secret src/a.py", False),
        ("$PY x.py", "python3 -u x.py", True),
        ("python x.py", "python3 x.py", True),
        ("ls x", "ls --color=auto x", True),
    ],
)
def test_which_exec_a_command_can_make(text, argv, expected):
    words = tuple(argv.split())
    assert (
        starts(parse(text).commands[0], Exec(2, 1, f"/usr/bin/{words[0]}", words, words[0], True)) == expected
    )


@pytest.mark.parametrize(("path", "expected"), [("/opt/agent", True), ("/usr/bin/python3", False)])
def test_an_agent_may_stand_in_for_grep_but_an_interpreter_may_not(path, expected):
    event = Exec(2, 1, path, ("ugrep", "-G", "--hidden", "-r", "x"), path, True)
    assert starts(parse("grep -r x").commands[0], event) == expected


@pytest.mark.parametrize(
    ("argv", "expected"),
    [("sh -c x", "x"), ("bash -o pipefail -lc -- x y", "x"), ("bash --norc f -c", None), ("sh", None)],
)
def test_the_text_that_a_shell_is_given(argv, expected):
    assert shell_text(argv.split()) == expected


@quick
@given(st.lists(st.text(st.characters(exclude_characters=ANY)), max_size=5))
def test_quoted_arguments_come_back_through_any_wrapper(arguments):
    text = shlex.join(["prog", *arguments])
    assert [word.text for word in parse(text).commands[0].words] == ["prog", *arguments]
    assert CommandLine(text).is_within(f"cd /x && eval -- ''; eval  {shlex.quote(text)} </dev/null")


@quick
@given(
    st.lists(
        st.sampled_from([*"'\"\\`$(){}[]<>|&;#*= \n", "a", "<<", "case ", " in ", "esac", "eval ", "if "])
    )
)
def test_any_text_is_read_or_is_opaque(pieces):
    script = parse("".join(pieces))
    assert script.is_valid or script.is_opaque


@quick
@given(st.lists(st.tuples(st.text("ab", max_size=3), st.text("ab", max_size=3)), max_size=4))
def test_a_pattern_fits_whatever_fills_it(pairs):
    assert fits("".join(kept + ANY for kept, _ in pairs), "".join(kept + filling for kept, filling in pairs))
