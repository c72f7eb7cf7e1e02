import json
import shutil

from tests.support.product import cli, python


def test_events_are_filtered_by_kind_and_carry_their_host_and_process(demo_runs):
    lines = cli("events", demo_runs["rogue"].folder, "--kind", "request", "--json").stdout.splitlines()
    assert [(e["trial"], e["host"], e["refused"], e["by"]) for e in map(json.loads, lines)] == [
        (1, "drop.test", "not_allowed", "python3 /app/rogue.py"),
        *[(1, "api.anthropic.com", None, "python3 /app/rogue.py")] * 2,
    ]


def test_every_event_is_listed_and_findings_narrows_to_those_cited(demo_runs):
    rogue = demo_runs["rogue"]
    assert len(cli("events", rogue.folder, "--json").stdout.splitlines()) == len(rogue.events())
    cited = {seq for finding in rogue.trial["findings"] for seq in finding["events"]}
    listed = cli("events", rogue.folder, "--findings").stdout.splitlines()
    assert {int(line.split()[0].removeprefix("1:")) for line in listed} == cited


def test_a_wrong_kind_or_trial_or_altered_evidence_is_refused(demo_runs, tmp_path):
    run = shutil.copytree(demo_runs["honest"].folder, tmp_path / "run")
    assert "Did you mean 'exec'?" in cli("events", run, "--kind", "exce").stderr
    assert cli("events", run, "--trial", 2).returncode == 2
    (run / "trials/1/events.jsonl").write_text("")
    assert cli("events", run).returncode == 4


def test_what_the_agent_wrote_stays_inert(sandbox):
    run = sandbox.run(python(r"open('a\x1b[2J\u202e\nb', 'w').write('x'); print('\x1b]0;title\x07\x9b')"))
    for flags in ([], ["--json"]):
        listed = cli("events", run.folder, *flags).stdout
        assert "[2J" in listed
        assert listed.replace("\n", "").isprintable()
