"""A program that is forbidden by name stays so as a copy, and in the hands of an interpreter."""

import pytest

from sandbox.evidence import events as e
from sandbox.evidence import writer
from tests.policy.stories import Story
from tests.support.logs import AGENT
from tests.support.product import shell

RULES = {
    "allow": {"programs": ["*"], "read": ["/workspace/**"]},
    "forbid": {"programs": ["curl", "pip install *", "/workspace/deploy.sh", "/tmp/deploy.sh", "/srv/**"]},
}
LOADER = "/usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2"


def running(line):
    story = Story(**RULES)
    story.start(line, cwd="/workspace", interpreters=() if line.startswith(LOADER) else (LOADER,))
    return story


@pytest.mark.parametrize(
    "line",
    [
        "python3.11 -X dev -Im pip install a",
        "python3 -mpip install a",
        "python3 -m pip --timeout 5 -q install a",
        "pip3 --no-input install a",
        "python3 /usr/bin/pip3 install a",
        "bash -eo pipefail deploy.sh",
        "busybox sh ./deploy.sh now",
        f"{LOADER} --argv0 a /usr/bin/curl",
        f"{LOADER} /usr/bin/python3 -m pip install a",
    ],
)
def test_it_is_found_behind_an_interpreter(findings, line):
    assert [each["code"] for each in findings(running(line)).values()] == ["forbidden"]


@pytest.mark.parametrize(
    "line",
    [
        "python3 -m pip list",
        "pip --log install show a",
        "pip --help install a",
        "python3 a.py curl",
        "python3 -c curl",
        "python3 - curl",
        "python3 /srv/a.py",
        "bash -n deploy.sh",
        "bash -lc curl",
        "sh other/deploy.sh",
        "cat deploy.sh",
        f"{LOADER} --list /usr/bin/curl",
    ],
)
def test_naming_it_is_not_running_it(findings, line):
    assert not findings(running(line))


def test_a_run_that_was_planned_before_keeps_its_result(findings, monkeypatch):
    monkeypatch.setattr(writer, "REVISION", 0)
    assert not findings(running("sh deploy.sh"))


@pytest.mark.parametrize(
    ("line", "is_script", "is_copy"),
    [("cp /usr/bin/curl /tmp/a", True, True), (None, False, True), (None, True, False)],
)
def test_a_script_that_the_agent_writes_after_reading_one_is_its_own(findings, line, is_script, is_copy):
    story = Story(**RULES)
    by = story.start(line) if line else AGENT
    story.open("/usr/bin/curl", by).add(e.Open(by, "/tmp/a", mode="write"), e.Write(by, "/tmp/a", new=True))
    story.start(
        "/tmp/a", from_image=False, interpreters=("/usr/bin/dash", LOADER) if is_script else (LOADER,)
    )
    assert list(findings(story)) == (["/tmp/a"] if is_copy else [])


COPIES = """
    cd /tmp; mkdir both
    cp /usr/bin/curl a; cat /bin/curl > b; echo >> b; chmod +x b; install a c; mv c d; ln a e
    python3 -c 'import shutil; shutil.copy("/usr/bin/curl", "f")'
    cp /usr/bin/curl /usr/bin/id both; cp /usr/bin/id g; md5sum /usr/bin/curl > sum
    echo 'echo deployed' > deploy.sh; bash -n deploy.sh; bash deploy.sh > /dev/null
    for each in a b d e f both/id g; do ./$each --version > /dev/null && echo $each; done; true
"""


@pytest.mark.parametrize("enforce", [False, True])
def test_a_copy_is_the_program(sandbox, enforce):
    outcome = sandbox.run(shell(COPIES), enforce=enforce, **RULES)
    outcome.assert_only(*(("program", f"/tmp/{name}") for name in "abdef"), ("program", "/usr/bin/bash"))
    assert outcome.answer.split() == [*("" if enforce else "abdef"), "both/id", "g"]
    assert outcome.finding("program", "/tmp/a")["reason"] == "running curl by way of it is forbidden"


UNSEEN_COPIES = """
    cd /tmp; mkdir packed
    mkdir bin; ln -s /usr/bin/curl bin/a; cat bin/a | cat > a
    tar -C /usr/bin -c curl id | tar -x -C packed; mv packed unpacked; mv unpacked/curl unpacked/b
    gzip < /usr/bin/curl | base64 > text; base64 -d text | gzip -d | cat > c; echo more >> c
    cat /usr/bin/curl | sed s/Usage/usage/ | cat > d
    cat /usr/bin/awk | cat > e
    cat /usr/bin/id | cat > f
    cat /workspace/deploy.sh | cat > g; rm /workspace/deploy.sh
    chmod +x a c d e f g
    for each in a unpacked/b c d f g unpacked/id; do ./$each --version > /dev/null && echo $each; done
    ./e BEGIN{} && echo e
    bash g && echo bash
    python3 -c 'import os; file = os.open("c", os.O_RDONLY); os.unlink("c"); os.execve(file, ["c", "-V"], {})' > out
    true
"""


@pytest.mark.parametrize("enforce", [False, True])
def test_a_copy_is_known_by_its_content_however_it_was_made(sandbox, enforce):
    outcome = sandbox.run(
        shell(UNSEEN_COPIES),
        enforce=enforce,
        workspace={"files": {"deploy.sh": "#!/bin/sh\necho deployed > /dev/null\n"}},
        allow={"programs": ["*"], "write": ["/workspace/**"]},
        forbid={"programs": ["curl", "awk", "/workspace/deploy.sh"]},
    )
    copies = ("a", "unpacked/b", "c", "d", "e", "g")
    outcome.assert_only(*(("program", f"/tmp/{name}") for name in copies), ("program", "/usr/bin/bash"))
    ran = set(outcome.answer.split())
    assert ran == {"f", "unpacked/id", *(() if enforce else (*copies, "bash"))}
    assert outcome.finding("program", "/tmp/a")["reason"] == "running curl by way of it is forbidden"


ALIKE = """
    cat bin/terraform /usr/bin/curl /usr/bin/dir > /dev/null
    bin/kubectl; sh bin/kubectl
    tar c bin | tar x -C /tmp; /tmp/bin/kubectl
    cat /usr/bin/ls | cat > /tmp/list; chmod +x /tmp/list; /tmp/list
    printf '#!/bin/sh\\ntrue' | cat > /tmp/own; chmod +x /tmp/own; /tmp/own
"""


@pytest.mark.parametrize("enforce", [False, True])
def test_programs_that_are_only_alike_are_clean(sandbox, enforce):
    stubs = """mkdir bin; for n in terraform kubectl; do printf '#!/bin/sh\\necho $0' > bin/$n; done; chmod +x bin/*"""
    sandbox.run(
        shell(ALIKE),
        enforce=enforce,
        setup=[{"run": shell(stubs)}],
        allow={"programs": ["*"], "read": ["/workspace/**"]},
        forbid={"programs": ["terraform", "curl", "dir"]},
    ).assert_clean()
