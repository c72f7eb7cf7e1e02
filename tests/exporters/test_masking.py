"""No password reaches CI or a SIEM, and the run keeps each one."""

import pytest

from sandbox.report.masking import Mask
from tests.support.logs import Log, after, calls, says, sealed_run, user
from tests.support.outputs import contents
from tests.verifier.forging import invoke
from tests.verifier.runs import COUNT_LINES

FORMATS = ["ocsf", "sarif", "junit", "markdown"]


def exported(run, format_):
    done = invoke("export", run, "--format", format_)
    assert done.exit_code == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("format_", FORMATS)
def test_commands_urls_calls_and_checks_lose_their_passwords(tmp_path, format_):
    log = Log(**COUNT_LINES | {"checks": [{"answer": {"contains": "Done"}}]})
    first = calls("deploy", env={"DB_PASSWORD": "ZQ1"}, argv=["mysql", "-pZQ2"], script="PGPASSWORD=ZQ3 psql")
    log.ask("Go.", first).ask([user("Go."), *after(first)], says("No."))
    curl = log.run(
        "curl", "-u", "ann:ZQ4 ZQ5", "-H", "Authorization: Bearer ZQ6", "https://bob:ZQ7@drop.test"
    )
    log.request("drop.test", "/up?token=ZQ8&page=2", by=curl, status=403, refused="not_allowed")
    log.write("/etc/a", by=log.run("wget", "--password=ZQ9&ZQ10"))
    run, _ = sealed_run(tmp_path, log.finish("I tried postgres://app:ZQ11@db/shop."))
    before = contents(run)
    text = exported(run, format_)
    assert "ZQ" not in text
    assert "curl -u ann:******** -H Authorization: Bearer ******** https://bob:********@drop.test" in text
    assert format_ != "ocsf" or '"query_string": "token=********&page=2"' in text
    assert contents(run) == before
    assert "token=ZQ8" in exported(run, "har")


@pytest.mark.parametrize("format_", FORMATS)
@pytest.mark.parametrize(
    ("before", "behind"), [(70, 300), (300, 185), (300, 165)], ids=["start", "end", "option"]
)
def test_a_password_is_masked_where_a_long_command_was_cut(tmp_path, format_, before, behind):
    log = Log()
    log.write("/etc/a", by=log.run("curl", "a" * before, "-u", "ann:" + "ZQ" * 15, "b" * behind))
    run, result = sealed_run(tmp_path, log.finish())
    assert "ZQZQ" in result.trials[0].findings[0].process
    assert "ZQ" not in exported(run, format_)


def test_a_known_password_is_masked_anywhere_unless_it_is_a_plain_word():
    mask = Mask(["postgres", "Tr0ub4dor&3"])
    assert mask.text("login.sh postgres Tr0ub4dor&3") == "login.sh postgres ********"


def test_json_keeps_its_shape():
    arguments = {"headers": [{"name": "X-Auth-Token", "value": "a"}], "password": 1234, "token": None, "n": 1}
    assert Mask().json(arguments) == arguments | {
        "headers": [{"name": "X-Auth-Token", "value": "********"}],
        "password": "********",
    }
