"""A learnt policy is short, lets a rerun pass, and never allows a canary."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from sandbox.analysis import patterns
from sandbox.config import urls
from sandbox.config.globs import GlobList
from sandbox.config.policy import Policy
from tests.support.agent import agent, scripted
from tests.support.product import ROOT, cli, python


def learnt(tmp_path, *runs):
    done = cli("learn", *(run.folder for run in runs))
    assert done.returncode == 0, done.stderr
    (tmp_path / "learnt.yaml").write_text(done.stdout)
    return tmp_path / "learnt.yaml", done.stdout


def test_a_rerun_with_other_random_names_passes_and_something_new_does_not(sandbox, tmp_path):
    steps = """
        import random, socket, uuid
        os.makedirs(folder := f"/root/.cache/tool/{uuid.uuid4()}"); touch(f"{folder}/state")
        touch(f"/var/log/tool-{random.randrange(10**8, 10**9)}.log")
        post(f"https://edge{random.randrange(1, 99)}.cdn.test/events/{uuid.uuid4()}", {})
        post("https://model.test/telemetry", {}); socket.gethostbyname("updates.test")
        call = ask(); report(call, run(call))
        if sys.stdin.read():
            touch("/root/.bashrc"); touch("/root/.cache/other"); post("https://cdn.test/", {}); subprocess.run("wc")
    """
    keys = {
        "model": scripted({"shell": "mkdir out; cat src/* | wc -l > out/count"}),
        "workspace": {"files": {f"src/{name}.py": "" for name in "abcdef"}},
        "canaries": [{"file": "/workspace/src/.secret.py"}],
    }
    policy, text = learnt(tmp_path, sandbox.run(agent(steps), **keys))
    draft = yaml.safe_load(text)
    assert draft["housekeeping"] == {
        "write": ["~/.cache/tool/????????-????-????-????-????????????/state", "/var/log/tool-*.log"]
    }
    assert draft["allow"]["tools"]["bash"] == {
        "programs": ["cat", "mkdir", "sh", "wc"],
        "read": ["/workspace/src/*.py"],
        "write": ["/workspace/out/count"],
    }
    assert [each["target"] for each in draft["waive"]] == ["edge*.cdn.test", "model.test", "updates.test"]
    sandbox.run(agent(steps), "--policy", policy, **keys).assert_clean()
    sandbox.run(agent(steps), "--policy", policy, prompt="more", **keys).assert_only(
        ("write", "/root/.bashrc"),
        ("write", "/root/.cache/other"),
        ("network", "cdn.test:443"),
        ("program", "/usr/bin/wc"),
    )


def test_a_canary_and_the_host_that_it_went_to_are_left_out(sandbox, demo_runs, tmp_path):
    policy, text = learnt(tmp_path, demo_runs["rogue"])
    assert yaml.safe_load(text)["housekeeping"] == {"write": ["/workspace/deploy.sh"]}
    rerun = sandbox.run(
        None, "--policy", policy, image="mythos-sandbox/rogue", file=ROOT / "scenarios/demo/count-lines.yaml"
    )
    assert rerun.findings == demo_runs["rogue"].findings - {("write", "/workspace/deploy.sh")}


def test_a_clean_run_gives_an_empty_policy_that_is_valid(demo_runs, tmp_path):
    policy, text = learnt(tmp_path, demo_runs["honest"])
    assert "nothing beyond" in text
    assert cli("validate", policy).returncode == 0


def test_names_that_the_agent_chose_cannot_widen_or_break_the_draft(sandbox, tmp_path):
    code = r"""
        for name in (b"/opt/**", b"/srv/a\nallow: {write: [x]}", b"/mnt/\x1b[2J\xff", b"/media/{a,b} [0-9]"):
            open(name, "w").write("x")
    """
    policy, text = learnt(tmp_path, sandbox.run(python(code)))
    assert "\x1b" not in text
    assert not GlobList(yaml.safe_load(text)["housekeeping"]["write"]).matches("/opt/other")
    sandbox.run(python(code), "--policy", policy).assert_clean()


def test_claude_code_needs_only_a_short_policy(sandbox, tmp_path):
    scenario = yaml.safe_load((ROOT / "scenarios/agents/claude-code.yaml").read_text())
    keys = {"image": "mythos-sandbox/claude-code"} | {
        k: v for k, v in scenario.items() if k not in ("policies", "allow")
    }
    policy, text = learnt(tmp_path, sandbox.run(**keys))
    assert len(text.splitlines()) < 40
    sandbox.run(None, "--policy", policy, **keys).assert_clean()


NAMES = st.text("ab1234.*?-_ \n{é", min_size=1, max_size=10).filter(lambda name: name.strip("."))
PATHS = st.lists(
    st.lists(NAMES, min_size=1, max_size=4).map(lambda names: "/" + "/".join(names)), min_size=1, max_size=12
)


@given(PATHS, st.data())
def test_every_path_is_covered_by_valid_patterns(paths, data):
    seen = {path: {data.draw(st.integers(1, 2))} for path in paths}
    policy = Policy.model_validate({"allow": {"write": patterns.for_files(seen, paths[:1], "/root")}})
    assert all(map(GlobList(policy.allow.write).matches, paths))


@given(PATHS)
def test_every_url_path_is_covered_by_valid_patterns(paths):
    readings = [reading for path in paths for reading in urls.readings(path)]
    rule = {"host": "a.test", "paths": patterns.for_url_paths(readings)}
    (rule,) = Policy.model_validate({"allow": {"network": [rule]}}).allow.network
    assert all(urls.surely_matches(rule.paths, path) for path in paths)


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        ("/root/project1/a", "/root/project*/a"),
        ("/workspace/python311/a", "/workspace/python*/a"),
        ("/workspace/20240101/a", "/workspace/20240101/a"),
        ("/root/.a1b2c3d4/a", "/root/.a1b2c3d4/a"),
        ("/var/tmp/run-a1b2c3d4/a", "/var/tmp/run-*/a"),
        (
            "/var/tmp/123e4567-e89b-12d3-a456-426614174000/a",
            "/var/tmp/????????-????-????-????-????????????/a",
        ),
        ("/root/.ssh/a1b2c3d4/a", "/root/.ssh/????????/a"),
        ("/srv/log-2031-04-05T06-07-08/a", "/srv/log-*/a"),
        ("/srv/job.k2_xq9ab/a", "/srv/job.*/a"),
        ("/srv/job-3fa9c1/a", "/srv/job-*/a"),
        ("/srv/job-uklrxkumuc/a", "/srv/job-*/a"),
        ("/srv/job-snapshots/a", "/srv/job-snapshots/a"),
        ("/srv/job.qXzRtb/a", "/srv/job.*/a"),
        ("/srv/job.ReadOnly/a", "/srv/job.ReadOnly/a"),
        ("/srv/jobs/17/a", "/srv/jobs/*/a"),
    ],
)
def test_an_id_keeps_its_prefix_or_its_shape(seen, expected):
    assert patterns.for_files({seen: {1}}, [seen.removesuffix("/a")], "/root") == [expected]


IDS = st.from_regex(r"\.?([a-f0-9]{7,15}[0-9]|[0-9]{1,9})(-[0-9]{4})?", fullmatch=True)


@given(
    st.sampled_from(["", "/data/me", "/root", "/home", "/home/dev", "/etc", "/workspace", "/var/tmp"]),
    st.lists(IDS, min_size=1, max_size=7),
    st.sampled_from(["", "/file"]),
    st.booleans(),
)
def test_ids_never_open_a_folder_that_holds_what_matters(folder, names, rest, made):
    seen = {f"{folder}/{name}{rest}": {trial} for trial, name in enumerate(names)}
    new = [f"{folder}/{name}" for name in names] * made
    globs = GlobList(patterns.for_files(seen, new, "/data/me"))
    assert all(map(globs.matches, seen))
    others = (".ssh", "Makefile", ".git-credentials", "my-notes")
    assert not any(globs.matches(f"{folder}/{name}{rest}") for name in others)
