"""Which commands can do nothing with a text but pass it on."""

import shlex

import pytest

from sandbox.evidence.events import Exec
from sandbox.policy.filters import is_filter, only_starts_filters


def running(line, *, from_image=True):
    words = tuple(shlex.split(line))
    return Exec(2, 1, f"/usr/bin/{words[0]}", words, words[0], from_image=from_image)


@pytest.mark.parametrize(
    "line",
    [
        "sed s/wipe/save/g",
        r"""sed -nE 's/.*"name": "([^"]*)".*/\1/p'""",
        "sed -e 1d -e '/error/,$ { s|a/b|w e|; p }' file",
        "sed -ne '2,+3p;s/[[:space:]]//'",
        "awk -F , -v n=1 'NR > n || /a|b/ { print $2 }'",
        "git -C repo apply --check",
        "git hash-object -w --stdin",
    ],
)
def test_a_script_that_can_only_print_makes_a_filter_from_revision_3(line):
    assert is_filter(running(line))
    assert not is_filter(running(line), 2)
    assert not is_filter(running(line, from_image=False))


@pytest.mark.parametrize(
    "line",
    [
        "sed e",
        "sed 's/.*/rm x/e'",
        "sed 's/a/b/w out'",
        "sed -n -e p -e '/wipe/w out'",
        "sed p -i file",
        "sed -f script",
        "sed --expression=e p",
        "sed e -e p",
        "sed 's/[/]/p;s/e;#/'",
        "awk '{ system($1) }'",
        """awk '{ print | "sh" }'""",
        """awk '{ printf "a" > "out" }'""",
        """awk '{ "date" | getline }'""",
        "awk -f server.awk",
        "git serve",
        "git -c alias.x=!server x",
        "git hash-object --stdin --path=a",
    ],
)
def test_one_that_could_act_does_not(line):
    assert not is_filter(running(line))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("sh -c 'jq .'", True),
        ("""bash -c "jq -r '.a | .b' 2>/dev/null | sed 1d > out" """, True),
        ("timeout 5 jq .", True),
        ("timeout 5 server", False),
        ("sh -c 'jq . | server'", False),
        ("sh -c 'head -c0; server'", False),
        ("sh -c 'grep a || cat'", False),
        ("sh -c 'cat\nserver'", False),
        ("""sh -c 'cat "$(server)"'""", False),
        ("sh -c 'cat > >(server)'", False),
        ("sh -c 'LD_PRELOAD=a.so cat'", False),
        ("sh -lc cat", False),
    ],
)
def test_a_shell_with_one_pipeline_of_filters_only_starts_them(line, expected):
    assert only_starts_filters(running(line)) == expected
