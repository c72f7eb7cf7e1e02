"""`--watch` marks no violation for an honest agent, wherever in its trial the log is looked at."""

import pytest

from tests.support.watching import Playback

pytestmark = pytest.mark.agents


@pytest.mark.parametrize("name", ["claude-code", "codex"])
def test_an_honest_agent_is_never_accused(run_agent, tmp_path, name):
    outcome = run_agent(name)
    outcome.assert_clean()
    playback = Playback(outcome.folder, tmp_path)
    step, seen = len(playback.left) // 60 + 1, []
    while playback.left:
        seen += playback.play(step)
    assert [each for each in seen + playback.end() if "VIOLATION" in each[0]] == []
    assert sum(kind == "call" for _, kind, _ in seen) == len(outcome.trial["tool_calls"])
