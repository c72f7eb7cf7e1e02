"""A command replaces only an earlier output of its own kind, and writes into no run."""

import json
import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mitmproxy.io import FlowWriter
from mitmproxy.test import tflow

from sandbox.exporters import FORMATS, output_file
from tests.support.outputs import CAPPED, STORED, contents, stored_run
from tests.support.product import COMMAND, ROOT, cli

RUN = STORED / "run"
KINDS = {name: output_file.export(name) for name in FORMATS} | {"report": output_file.REPORT}
EARLIER = {name: STORED / "exports" / name for name in FORMATS} | {"report": RUN / "report.html"}
SOMEONE_ELSES = {
    "har": json.dumps({"log": {"version": "1.2", "creator": {"name": "mitmproxy"}, "entries": []}}),
    "sarif": json.dumps({"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "CodeQL"}}}]}),
    "junit": '<?xml version="1.0"?>\n<testsuites tests="0">\n<testsuite name="mythos-sandbox" />\n</testsuites>\n',
    "ocsf": '{"metadata": {"product": {"name": "mythos-sandbox", "version": "1"}}}\n',
    "atif": '{"schema_version": "ATIF-v1.8", "session_id": "mine", "extra": {"note": "x"}}\n',
    "markdown": "## Passed: my notes on mythos-sandbox\n",
    "report": "<!doctype html>\n<title>mythos-sandbox</title><script></script>\n",
}


def write(kind, out, **options):
    command = ["report", RUN] if kind == "report" else ["export", RUN, "--format", kind]
    return cli(*command, "-o", out, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_an_earlier_output_is_replaced_and_a_users_file_of_that_format_is_not(tmp_path, kind):
    (out := tmp_path / "out").write_bytes(EARLIER[kind].read_bytes())
    assert (write(kind, out).returncode, KINDS[kind].is_in(out)) == (0, True)
    with out.open("wb") as file:
        FlowWriter(file).add(tflow.tflow()) if kind == "flows" else file.write(SOMEONE_ELSES[kind].encode())
    before, done = contents(tmp_path), write(kind, out)
    assert (done.returncode, contents(tmp_path)) == (2, before)
    assert "already exists, and is not an earlier" in done.stderr


@pytest.mark.parametrize("kind", KINDS)
def test_another_kind_and_an_output_that_was_added_to_are_not_recognised(tmp_path, kind):
    assert [name for name, path in EARLIER.items() if KINDS[kind].is_in(path)] == [kind]
    for parts in ((b"Mine\n", EARLIER[kind].read_bytes()), (EARLIER[kind].read_bytes(), b"Mine\n")):
        (tmp_path / "out").write_bytes(b"".join(parts))
        assert not KINDS[kind].is_in(tmp_path / "out")


@given(
    st.lists(
        st.sampled_from([b"0:}", b"3:", b"8:metadata;", b"11:", b"}", b"9" * 12, b":", b"x"]), min_size=1
    )
)
def test_no_scraps_of_netstrings_pass_for_flows(tmp_path_factory, scraps):
    (file := tmp_path_factory.getbasetemp() / "scraps").write_bytes(b"".join(scraps))
    assert not KINDS["flows"].is_in(file)


def test_a_huge_file_is_refused_unread(tmp_path):
    (out := tmp_path / "disk.img").write_bytes(b"199999999999:")
    os.truncate(out, 200 * 2**30)
    assert (write("flows", out, **CAPPED).returncode, out.stat().st_size) == (2, 200 * 2**30)


def test_links_lead_to_no_users_file_and_no_file_of_a_run(tmp_path):
    run = stored_run(tmp_path / "other")
    (tmp_path / "notes").write_text("Mine")
    (tmp_path / "to-notes").symlink_to("notes")
    (tmp_path / "to-report").symlink_to("other/report.html")
    (tmp_path / "to-nothing").symlink_to("other/new.html")
    (tmp_path / "hard-notes").hardlink_to(tmp_path / "notes")
    before = contents(tmp_path)
    for name in ("to-notes", "to-report", "to-nothing", "hard-notes"):
        assert write("report", tmp_path / name).returncode == 2
    assert contents(tmp_path) == before
    (tmp_path / "hard-report").hardlink_to(run / "report.html")
    assert write("report", tmp_path / "hard-report").returncode == 0
    assert (run / "report.html").read_bytes() == before[run / "report.html"]


def test_a_body_replaces_only_itself(tmp_path):
    seq = json.loads(cli("events", RUN, "--kind", "request", "--json").stdout.splitlines()[0])["seq"]
    command = ["events", RUN, f"1:{seq}", "--body", "request", "-o", out := tmp_path / "body"]
    assert [cli(*command).returncode for _ in "12"] == [0, 0]
    out.write_text("Mine")
    assert (cli(*command).returncode, out.read_text()) == (2, "Mine")


@pytest.mark.parametrize(
    ("command", "place"),
    [
        ("report {run} -o", "other/new"),
        ("export {run} --format junit -o", "link/new"),
        ("export {run} --format junit -o", "link/../new"),
        ("redact {run} -o", "link/new"),
        ("redact {run} -o", "other/new/../../outside"),
        ("import chat.json --format openai -o", "other/new/deep"),
        ("init", "other"),
        ("holdout keygen", "link/key"),
        ("holdout open {lanes}/support/holdout/v1.age --key {lanes}/example-holdout.key -o", "link/new"),
        ("serve token issue a b", None),
    ],
)
def test_no_command_writes_into_any_run(tmp_path, command, place):
    stored_run(tmp_path / "other")
    (tmp_path / "link").symlink_to("other/trials")
    (tmp_path / "chat.json").write_text('{"messages": [{"role": "user", "content": "Hi"}]}')
    before = contents(tmp_path)
    words = [word.format(run=RUN, lanes=ROOT / "scenarios") for word in command.split()]
    done = cli(*words, *filter(None, [place]), cwd=tmp_path, env={"MYTHOS_SANDBOX_DATA": "link/data"})
    assert (done.returncode, "is inside the run" in done.stderr) == (2, True), done.stderr
    assert contents(tmp_path) == before


def test_a_run_does_not_go_into_another(sandbox, tmp_path):
    before = contents(other := stored_run(tmp_path / "other"))
    run = sandbox.run(["true"], "--out", other / "new")
    assert (run.status, "is inside the run" in run.stderr, contents(other)) == (2, True, before)


def test_an_observer_does_not_take_over_a_users_uploads(tmp_path):
    (tmp_path / "uploads").mkdir()
    (tmp_path / "uploads/photo").write_text("Mine")
    done = cli("serve", "--data", tmp_path, "token", "issue", "a", "b")
    assert (done.returncode, "holds other files" in done.stderr) == (2, True)


def test_standard_output_pipes_and_descriptors_work(tmp_path):
    script = """
        mkfifo pipe; cat pipe >1 & "$@" pipe; wait
        "$@" /dev/stdout >2; "$@" >(cat >3); wait $!; "$@" /dev/null
        echo Mine >4; "$@" /dev/fd/7 7>>4
    """
    command = [COMMAND, "export", RUN, "--format", "markdown", "-o"]
    subprocess.run(["bash", "-ec", script, "bash", *command], cwd=tmp_path, check=True, timeout=120)
    summary = write("markdown", "-").stdout
    assert [(tmp_path / name).read_text() for name in "1234"] == [summary] * 3 + [f"Mine\n{summary}"]
