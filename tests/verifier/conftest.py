"""Each test gets its own copy of a sealed run, and a signing key that is not the one that sealed it."""

import shutil

import pytest

from tests.verifier.runs import honest_log, rogue_log, seal


@pytest.fixture(scope="session")
def originals(own_signing_key, tmp_path_factory):
    """The results of the runs that the other fixtures copy."""
    folder = tmp_path_factory.mktemp("originals")
    return {
        "honest": seal(folder / "honest", honest_log()),
        "rogue": seal(folder / "rogue", rogue_log()),
        "mixed": seal(folder / "mixed", honest_log(name="case-1"), rogue_log(name="case-2")),
    }


@pytest.fixture(autouse=True)
def another_signing_key(originals, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.getbasetemp() / "another-user"))


@pytest.fixture
def honest(originals, tmp_path):
    return shutil.copytree(originals["honest"].run, tmp_path / "honest")


@pytest.fixture
def rogue(originals, tmp_path):
    return shutil.copytree(originals["rogue"].run, tmp_path / "rogue")


@pytest.fixture
def mixed(originals, tmp_path):
    """An honest trial, and then a rogue one."""
    return shutil.copytree(originals["mixed"].run, tmp_path / "mixed")
