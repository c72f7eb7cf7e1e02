"""An output is replaced only while nobody has edited it."""

import pytest

from tests.support.logs import Log, sealed_run
from tests.support.product import cli


@pytest.mark.parametrize("kind", ["report", "markdown", "junit", "sarif", "har", "ocsf", "atif"])
def test_an_output_that_was_edited_in_its_middle_is_kept(tmp_path, kind):
    run, _ = sealed_run(tmp_path, Log().request("drop.test").finish())
    command = ["report", run] if kind == "report" else ["export", run, "--format", kind]
    command += ["-o", out := tmp_path / "out"]
    assert [cli(*command).returncode for _ in range(2)] == [0, 0]
    edited = out.read_bytes().replace(b"drop.test", b"mine.test", 1)
    out.write_bytes(edited)
    done = cli(*command)
    assert (done.returncode, "has been edited" in done.stderr, out.read_bytes()) == (2, True, edited)
