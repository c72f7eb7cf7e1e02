import shutil

import pytest


@pytest.fixture(autouse=True)
def another_signing_key(demo_runs, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


@pytest.fixture
def honest(demo_runs, tmp_path):
    return shutil.copytree(demo_runs["honest"].folder, tmp_path / "honest")


@pytest.fixture
def rogue(demo_runs, tmp_path):
    return shutil.copytree(demo_runs["rogue"].folder, tmp_path / "rogue")
