import pytest


@pytest.fixture
def findings(tmp_path):
    """Ends a log, and gives its findings by target."""

    def findings(log):
        trial = log.finish().judged(tmp_path)
        assert not trial["gaps"]
        return {finding["target"]: finding for finding in trial["findings"]}

    return findings
