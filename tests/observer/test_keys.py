"""The holder's real key, in a suite's workspace, reaches neither the operator's agent nor the operator."""

from tests.support.key_hiding import KEY


def test_an_operators_agent_finds_a_placeholder_in_the_suites_workspace(own_observer, sandbox, tiny):
    (own_observer.folder / "project").mkdir()
    (own_observer.folder / "project/.env").write_text(f"KEY={KEY}")
    own_observer.add_suite(
        "keyed",
        workspace={"from": "project"},
        allow={"network": [{"host": "api.test", "credential": {"env": "KEY"}}]},
        checks=[{"file": {"path": "/workspace/.env", "contains": "KEY=mythos-placeholder-"}}],
    )
    token = own_observer.holder("token", "issue", "vendor", "greeter")
    run = own_observer.start(env={"KEY": KEY}).submit(sandbox, token, "keyed", image=tiny).finish()
    assert (run.status, run.holds(KEY[8:])) == (0, False), run.stderr
