import json
from itertools import count
from pathlib import Path

import pytest

from tests.importers.records import command


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def try_import(tmp_path):
    """Imports a path, bytes, or a value as JSON, into the folder `run`."""

    def attempt(record, format_, out="run"):
        if isinstance(record, Path):
            return command("import", record, "--format", format_, "-o", out)
        content = record if isinstance(record, bytes) else json.dumps(record).encode()
        (tmp_path / "record.json").write_bytes(content)
        return command("import", "record.json", "--format", format_, "-o", out)

    return attempt


@pytest.fixture
def imported(try_import):
    """What `verify` says of the import. The first run is `run1`."""
    numbers = count(1)

    def verified(record, format_):
        out = f"run{next(numbers)}"
        done = try_import(record, format_, out)
        assert done.exit_code == 0, done.output
        return json.loads(command("verify", out, "--json").stdout)

    return verified


@pytest.fixture
def refusal(try_import, tmp_path):
    def refused(record, format_):
        done = try_import(record, format_, "new/run")
        assert (done.exit_code, done.stdout) == (2, ""), done.output
        assert not (tmp_path / "new").exists()
        assert "fault in mythos-sandbox" not in done.stderr
        return done.stderr

    return refused
