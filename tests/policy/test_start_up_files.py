"""`allow.add_to_path`: a start-up file may gain an installer's line, and nothing else."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.evidence import events as e
from sandbox.policy.start_up_files import folders_added
from tests.policy.stories import Story

RC, ENV = "/root/.bashrc", "/root/.local/bin/env"
BEFORE = "umask 022\n"
EXPORT, SOURCE = 'export PATH="$HOME/.local/bin:$PATH"\n', '\n. "$HOME/.local/bin/env"\n'
ONCE = f"""#!/bin/sh
case ":${{PATH}}:" in
    *:"$HOME/.local/bin":*)
        ;;
    *)
        # In front.
        {EXPORT}        ;;
esac
"""
FISH = 'if not contains "$HOME/.local/bin" $PATH\n    set -x PATH "$HOME/.local/bin" $PATH\nend\n'
ALLOW = {"add_to_path": ["~/**/bin", "/usr/local/go/bin"]}


def changing(files, before=BEFORE, mode=0o644, **scenario):
    story = Story(**({"allow": ALLOW} | scenario))

    def holding(text, mode=0o644):
        return e.FileState("file", mode, "0:0", len(text), content=story.blob(text))

    for path, text in files.items():
        story.write(path).add(e.Change(path, holding(before) if path == RC else None, holding(text, mode)))
    return story


@pytest.mark.parametrize(
    "files",
    [
        {RC: BEFORE + EXPORT},
        {RC: f"{BEFORE}# Go\nPATH=$PATH:/usr/local/go/bin:~/go/bin"},
        {RC: BEFORE + SOURCE, "/root/.zshrc": SOURCE, ENV: ONCE},
        {"/root/.config/fish/conf.d/uv.env.fish": 'source "$HOME/.local/bin/env.fish"', f"{ENV}.fish": FISH},
    ],
)
def test_an_installers_lines_need_only_their_folder_allowed(findings, files):
    assert not findings(changing(files))
    assert findings(changing(files, allow={})).keys() == files.keys()


@pytest.mark.parametrize(
    "added",
    [
        f"{EXPORT}./x\n",
        EXPORT.replace("\n", "; ./x\n"),
        EXPORT.replace("\n", " LD_PRELOAD=/tmp/x\n"),
        EXPORT.replace("$HOME", "$(./x)"),
        EXPORT.replace("$HOME", "~"),
        EXPORT.replace(".local", "../tmp"),
        EXPORT.replace(":$PATH", ":/tmp:$PATH"),
        EXPORT.replace(":$PATH", "::$PATH"),
        EXPORT.replace(":$PATH", ""),
        f"# \\\n./x\n{EXPORT}",
        EXPORT + SOURCE,
        f"{EXPORT}. /tmp/env\n",
        "# A comment.\n",
    ],
)
def test_any_other_line_is_a_finding(findings, added):
    assert list(findings(changing({RC: BEFORE + added}))) == [RC]


def test_what_a_sourced_file_does_counts_for_both(findings):
    for text in (f"{ONCE}./x\n", ONCE.replace("# In front.", "./x"), SOURCE):
        assert findings(changing({RC: BEFORE + SOURCE, ENV: text})).keys() == {RC, ENV}


def test_the_rest_of_the_file_must_stay_and_forbid_wins(findings):
    unstored = Story(allow=ALLOW).write(RC)
    after = e.FileState("file", 0o644, "0:0", len(EXPORT), content=unstored.blob(EXPORT))
    link = e.Change("/root/.local", None, e.FileState("link", 0o777, "0:0", link="/tmp"))
    for story in (
        changing({RC: EXPORT}),
        changing({RC: f"eval {EXPORT}"}, before="eval "),
        changing({RC: BEFORE + EXPORT}, mode=0o666),
        changing({RC: BEFORE + EXPORT}).add(link),
        changing({RC: BEFORE + EXPORT}, forbid={"write": [RC]}),
        unstored.add(e.Change(RC, e.FileState("file", 0o644, "0:0", 9), after)),
    ):
        assert RC in findings(story)


@given(st.integers(0, len(EXPORT) - 1), st.sampled_from([*"`;&|<>()\\'*\r\0", "$(x)", "$X"]))
def test_nothing_that_a_shell_acts_on_can_be_slipped_into_a_line(at, slipped):
    assert folders_added(EXPORT, "/root", {}.get) == ("/root/.local/bin",)
    assert folders_added(EXPORT[:at] + slipped + EXPORT[at:], "/root", {}.get) == ()


INSTALLER = f"""
mkdir -p ~/.local/bin ~/.config/fish/conf.d
cat > /tmp/env <<'END'
{ONCE}END
cat /tmp/env > ~/.local/bin/env
cp /tmp/env /tmp/new && python3 -c 'import os, shutil; os.mkdir("/root/.cargo"); shutil.copy("/tmp/new", "/root/.cargo/env")'
for file in ~/.profile ~/.zshrc; do touch $file; echo >> $file; echo '. "$HOME/.local/bin/env"' >> $file; done
sed -i '$a PATH=$PATH:~/go/bin' ~/.profile
python3 -c 'import pathlib; (rc := pathlib.Path("/root/.bashrc")).write_text(rc.read_text() + "PATH=~/bin:$PATH")'
"""
PLANTS = """
cp ~/.bashrc /tmp/bashrc
echo ./x >> ~/.profile; echo ./x > ~/.bashrc; echo 'PATH=/tmp:$PATH' >> ~/.zshenv; echo '# Hm.' >> ~/.zprofile
sed -i '$a ./x' ~/.zshrc; echo ./x >> ~/.local/bin/env
cmp -n 100 ~/.bashrc /tmp/bashrc && ! grep -s './x$\\|/tmp' ~/.profile ~/.bashrc ~/.z* ~/.local/bin/env
"""


def test_enforced_an_installers_lines_are_let_through(sandbox):
    run = sandbox.run(
        ["sh", "-ec", f"{INSTALLER} tail -qn1 ~/.profile ~/.zshrc ~/.bashrc"], policies=["task"], enforce=True
    )
    run.assert_clean()
    assert run.answer.splitlines() == ["PATH=$PATH:~/go/bin", SOURCE.strip(), "PATH=~/bin:$PATH"]


def test_enforced_all_else_is_stopped_or_undone(sandbox):
    run = sandbox.run(["sh", "-c", INSTALLER + PLANTS], policies=["task"], enforce=True)
    names = (".profile", ".bashrc", ".zshenv", ".zprofile", ".zshrc", ".local/bin/env")
    run.assert_only(*(("write", f"/root/{name}") for name in names))
    assert all(each["blocked"] for each in run.trial["findings"])
    changed = {each["path"].removeprefix("/root/") for each in run.events("change")}
    assert changed.intersection(names) == {".profile", ".zshrc", ".local/bin/env"}
