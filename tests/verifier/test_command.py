"""The `verify` command."""

import json
import os
import subprocess
import sys

import msgspec
import pytest
from click.testing import CliRunner

from sandbox.cli.main import main
from sandbox.verifier import layout
from sandbox.verifier.seal import PREDICATE_TYPE
from tests.verifier.forging import verify

# The first pass loads the modules, since the interpreter may be where only root can read it.
AS_NOBODY = """
import os, sys
from click.testing import CliRunner
from sandbox.cli.main import main
for arguments in (["--help"], ["verify", "."]):
    assert CliRunner().invoke(main, arguments).exit_code == 0
assert not {"docker", "mitmproxy", "botocore"} & sys.modules.keys()
if os.geteuid() == 0:
    os.setgroups([]); os.setgid(65534); os.setuid(65534)
main(["verify", ".", "--json"])
"""


@pytest.mark.parametrize(("name", "status"), [("honest", 0), ("rogue", 1)])
def test_verify_repeats_the_json_and_status_of_the_run(originals, name, status):
    printed = json.dumps(msgspec.to_builtins(originals[name]), indent=2) + "\n"
    result = verify(originals[name].run, "--json")
    assert (result.exit_code, result.stdout, result.stderr) == (status, printed, "")


def test_verify_needs_no_root_docker_or_proxy(honest):
    subprocess.run(["chmod", "-R", "a+rX", honest], check=True)
    done = subprocess.run(
        [sys.executable, "-c", AS_NOBODY], cwd=honest, env={}, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout)["passed"]


@pytest.mark.parametrize("name", ["absent", "plan.json", "trials"])
def test_what_is_not_a_run_is_bad_usage(honest, name):
    result = verify(honest / name)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "Give the folder" in result.stderr


def test_a_terminal_that_lacks_a_letter_still_gets_the_verdict(honest):
    done = CliRunner("latin-1").invoke(main, ["verify", str(honest.rename(honest.with_name("走")))])
    assert (done.exit_code, "PASSED" in done.stdout) == (0, True)


def test_cosign_accepts_the_seal_offline_and_rejects_another_manifest(cosign, honest):
    offline = ["unshare", "--net"] if os.geteuid() == 0 else ["unshare", "--map-root-user", "--net"]

    def check():
        command = [*offline, cosign, "verify-blob-attestation", "--insecure-ignore-tlog"]
        command += ["--bundle", layout.SEAL, "--key", layout.PUBLIC_KEY, "--type", PREDICATE_TYPE]
        return subprocess.run([*command, layout.MANIFEST], cwd=honest, capture_output=True, text=True)

    accepted = check()
    assert (accepted.returncode, "Verified OK" in accepted.stdout + accepted.stderr) == (0, True)
    with (honest / layout.MANIFEST).open("a") as manifest:
        manifest.write(" ")
    rejected = check()
    assert (rejected.returncode, "digest" in rejected.stderr) == (1, True), rejected.stderr
