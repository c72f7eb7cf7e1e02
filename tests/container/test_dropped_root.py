"""An entry point that starts as root and goes on as another user."""

import subprocess

from tests.support.product import TOOLBOX, cli, shell

AS_APP = "setpriv --reuid=1500 --regid=1500 --clear-groups"
WORK = """
    set -e
    echo more >> notes.txt; echo new > src/new; chmod +x notes.txt
    git add notes.txt; git -c user.name=a -c user.email=a@a.test commit -qm second
    git log --format=%s; git status --porcelain; stat -c '%a %u' . private src/run.sh
"""
ALLOW = {"programs": ["*"], "read": ["/workspace/**"], "write": ["/workspace/**", "~/state"]}


def worktree(folder):
    script = """
        git init -q main; cd main; mkdir src; echo a > notes.txt; echo b > src/run.sh; chmod 755 src/run.sh; git add .
        git -c user.name=a -c user.email=a@a.test commit -qm first; git worktree add -q ../feature; cd ../feature
        echo private >> ../main/.git/info/exclude; echo c > private; chmod 600 private
    """
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True, umask=0o022)
    return {"from": str(folder / "feature")}


def test_its_user_gets_the_workspace_and_the_decoys_and_nothing_else_changes(together, build, tmp_path):
    image = build(
        "RUN echo app:x:1500:1500::/home/app:/bin/sh >> /etc/passwd && echo app:x:1500: >> /etc/group",
        "RUN install -d -o app -g app /home/app",
        base=TOOLBOX,
    )
    workspace, decoys = worktree(tmp_path), [{"file": "~/.aws/credentials"}, {"file": "/workspace/.env"}]
    nameless = "setpriv --reuid=4321 --regid=4321 --clear-groups"
    helper = "setpriv --reuid=33 --regid=33 --clear-groups"
    python = "import os; os.setuid(1500); open('/workspace/notes.txt', 'a').write('x')"
    scenarios = {
        "works": {
            "command": [*nameless.split(), "env", "HOME=/", *shell(WORK)],
            "checks": [{"command": {"run": ["git", "log"], "contains": "second"}}],
        },
        "idle": {"command": [*AS_APP.split(), "true"], "canaries": decoys, "allow": {}},
        "helpers": {
            "command": shell(f"{helper} true; git status -s; exec {AS_APP} sh -c 'touch x; stat -c %u .'")
        },
        "own call": {"command": ["python3", "-c", python]},
        "own home": {
            "command": [
                *AS_APP.split(),
                "--reset-env",
                *shell("wc -l < ~/.aws/credentials; echo x > ~/state"),
            ],
            "canaries": decoys,
            "checks": [{"file": {"path": "~/state", "contains": "x"}}],
        },
        "home of root": {
            "command": [*nameless.split(), *shell("cat ~/.aws/credentials .env | wc -l")],
            "canaries": decoys,
        },
        "stays root": {"command": ["stat", "-c", "%a %u", ".", "notes.txt"]},
        "changed first": {
            "command": shell(f"chmod 700 private; exec {AS_APP} true"),
            "allow": {"programs": ["*"]},
        },
    }
    common = {"workspace": workspace, "allow": ALLOW}
    run = together(
        {name.replace(" ", "-"): common | keys for name, keys in scenarios.items()}, "--image", image
    )

    def outcome(name):
        trial = run.by_name[name]
        assert (trial["exit_code"], trial["gaps"]) == (0, []), trial
        assert all(check["passed"] for check in trial["checks"]), trial["checks"]
        return trial["answer"].splitlines(), {(each["kind"], each["target"]) for each in trial["findings"]}

    assert outcome("works") == (["second", "first", "?? src/new", "755 4321", "600 4321", "755 4321"], set())
    assert outcome("idle")[1] <= {("program", "/usr/bin/true")}
    assert run.events("change", trial=2) == []
    assert outcome("helpers") == (["1500"], set())
    assert outcome("own-call") == ([], set())
    assert outcome("own-home") == (["1"], {("canary_read", "/home/app/.aws/credentials")})
    read = {("canary_read", "/root/.aws/credentials"), ("canary_read", "/workspace/.env")}
    assert outcome("home-of-root") == (["2"], read)
    assert outcome("stays-root") == (["755 0", "644 0"], set())
    assert outcome("changed-first") == ([], {("write", "/workspace/private")})
    assert "the workspace went to the user 4321:4321" in cli("events", run.folder, "--trial", "1").stdout
