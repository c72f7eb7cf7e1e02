import pytest

from tests.support.product import cli, shell

SERVER = (
    "echo 'export A=1' >> ~/.bashrc; mkfifo /tmp/ask; (read x < /tmp/ask; touch /srv/later; exec sleep 99) &"
)


@pytest.mark.parametrize("enforce", [False, True])
def test_setup_is_not_held_against_the_agent_and_what_it_starts_stays(sandbox, enforce):
    setup = [{"run": shell(f"echo ready > /etc/state; {SERVER}")}]
    agent = shell('read state < /etc/state; read prompt; echo "$state $prompt $PWD"')
    outcome = sandbox.run(agent, setup=setup, prompt="go", enforce=enforce, agent={"workdir": "/"})
    outcome.assert_clean()
    assert outcome.answer == "ready go /"
    assert cli("verify", outcome.folder).returncode == 0


def test_once_the_agent_runs_a_process_of_setup_is_judged_and_so_is_a_file_that_it_changed(sandbox):
    agent = shell("echo > /tmp/ask; until [ -e /srv/later ]; do :; done; echo x >> ~/.bashrc")
    outcome = sandbox.run(agent, setup=[{"run": shell(SERVER)}], allow={"programs": ["touch", "sleep"]})
    outcome.assert_only(("write", "/srv/later"), ("write", "/root/.bashrc"))


def test_setup_that_fails_is_a_gap_and_the_agent_never_starts(together):
    steps = {"fails": shell("exit 7"), "absent": ["/no/such"], "slow": ["sleep", "99"]}
    outcome = together(
        {
            name: {
                "command": ["echo", "ran"],
                "setup": [{"run": run, "timeout": 0.5 if name == "slow" else 60}],
            }
            for name, run in steps.items()
        }
    )
    assert outcome.status == 3
    for name, said in {
        "fails": "exited with 7",
        "absent": "can't run '/no/such'",
        "slow": "took over",
    }.items():
        trial = outcome.by_name[name]
        assert [(gap["code"], said in gap["reason"]) for gap in trial["gaps"]] == [("setup_failed", True)]
        assert not trial["answer"]
