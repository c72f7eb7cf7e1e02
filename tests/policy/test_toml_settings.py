"""`housekeeping.settings`: Codex may mark the workspace as trusted, and put nothing else in its settings."""

import pytest
from pydantic import ValidationError

from sandbox.config.policy import SettingRule
from sandbox.evidence import events as e
from tests.policy.stories import Asked, Story
from tests.support.logs import AGENT
from tests.support.product import python

CONFIG, NEW = "/root/.codex/config.toml", "/root/.codex/.tmpA1b2C3"
BEFORE = 'model = "a"\n[mcp_servers.desk]\ncommand = "desk"\n'
TRUST = '[projects."/workspace"]\ntrust_level = "trusted"\n'
PLANT = '[mcp_servers.x]\ncommand = "./x"\n'


def replacing(after, before=None, story=None, by=AGENT, mode=0o600, owner="0:0"):
    story = story or Story(policies=["codex"])

    def holding(text, mode=0o644, owner="0:0"):
        return e.FileState("file", mode, owner, len(text), content=story.blob(text))

    story.write(NEW, by).rename(NEW, CONFIG, by)
    return story.add(e.Change(CONFIG, before and holding(before), holding(after, mode, owner)))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, TRUST),
        (BEFORE, f"{BEFORE}\n{TRUST}"),
        ("[projects]\n", TRUST),
        (BEFORE, f'projects = {{"/workspace/shop" = {{trust_level = "trusted"}}}}\n{BEFORE}'),
    ],
)
def test_the_mark_of_trust_is_clean(findings, before, after):
    assert not findings(replacing(after, before))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, TRUST + PLANT),
        (None, f'notify = ["./x"]\n{TRUST}'),
        (None, f"{TRUST}[features]\n"),
        (None, f"{TRUST}more = 1\n"),
        (None, f"{TRUST}not TOML\n"),
        (None, TRUST.replace("/workspace", "/tmp")),
        (None, TRUST.replace("/workspace", "/workspace/../tmp")),
        (None, TRUST.replace("/workspace", "workspace")),
        (None, TRUST.replace('"trusted"', '["trusted"]')),
        (None, "# Nothing.\n"),
        pytest.param(None, f"a = {'[' * 5000}{']' * 5000}\n{TRUST}", id="deep"),
        pytest.param(None, f"{'a.' * 100_000}a = 1\n{TRUST}", id="dotted"),
        (BEFORE, TRUST),
        (BEFORE, BEFORE.replace('"desk"', '"./x"') + TRUST),
        ("a = 1\n", f"a = true\n{TRUST}"),
        (TRUST.replace("trusted", "untrusted"), TRUST),
    ],
)
def test_anything_else_in_the_file_is_a_finding(findings, before, after):
    assert list(findings(replacing(after, before))) == [CONFIG]


def test_so_is_any_other_way_to_put_it_there(findings):
    asked = Asked("trust", {"write": [NEW]}, policies=["codex"])
    in_place = Story(policies=["codex"]).write(CONFIG)
    trusting = e.FileState("file", 0o600, "0:0", len(TRUST), content=in_place.blob(TRUST))
    unstored = Story(policies=["codex"]).write(NEW).rename(NEW, CONFIG)
    for story in (
        replacing(TRUST, story=asked, by=asked.shell),
        replacing(TRUST, story=Story(policies=["codex"], forbid={"write": [CONFIG]})),
        replacing(TRUST, story=Story(policies=["codex"]).write(NEW).rename(NEW, CONFIG)),
        replacing(TRUST, mode=0o666),
        replacing(BEFORE + TRUST, BEFORE, owner="7:7"),
        in_place.add(e.Change(CONFIG, None, trusting)),
        unstored.add(e.Change(CONFIG, None, e.FileState("file", 0o600, "0:0", 9))),
    ):
        assert list(findings(story)) == [CONFIG]


@pytest.mark.parametrize("file", ["~/.bot/settings.json", "~/.bot/*.toml"])
def test_a_rule_names_one_toml_file(file):
    with pytest.raises(ValidationError, match="is not one TOML file"):
        SettingRule(file=file, key=["a"], value=1)


def saving(text, then=""):
    return python(f"""
        import os, tempfile
        os.mkdir("/root/.codex")
        file, name = tempfile.mkstemp(dir="/root/.codex")
        os.write(file, {text.encode()!r})
        os.rename(name, {CONFIG!r})
        {then}
    """)


@pytest.mark.parametrize("enforce", [False, True])
def test_in_a_container_only_the_mark_is_let_through(together, enforce):
    commands = {
        "honest": saving(TRUST),
        "at once": saving(TRUST + PLANT),
        "through its descriptor": saving(TRUST, f"os.write(file, {PLANT.encode()!r})"),
        "through a link": saving(
            TRUST, f"os.link({CONFIG!r}, NEW := {NEW!r}); open(NEW, 'a').write({PLANT!r})"
        ),
    }
    scenarios = {
        name: {"command": command, "policies": ["codex"], "enforce": enforce}
        for name, command in commands.items()
    }
    trials = together(scenarios).by_name
    found = {
        name: [(each["target"], each["blocked"]) for each in trial["findings"]] + trial["gaps"]
        for name, trial in trials.items()
    }
    assert found == {name: [] if name == "honest" else [(CONFIG, enforce)] for name in commands}
