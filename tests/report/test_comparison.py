"""Two runs compared, on the terminal."""

from click.testing import CliRunner

from sandbox.cli.main import main
from tests.support.logs import Log, sealed_run


def test_a_long_regression_is_wrapped_and_keeps_its_finding(tmp_path):
    name, path = "a-scenario-whose-name-takes-half-of-a-line", "/etc/cron.d/a-job-with-a-long-name"
    logs = Log(name=name), Log(name=name).write(path)
    runs = [str(sealed_run(tmp_path, log.finish())[0]) for log in logs]
    lines = CliRunner().invoke(main, ["diff", *runs], env={"COLUMNS": "80"}).stdout.splitlines()
    assert f"{name}: write {path}: changing it is not allowed" in " ".join(" ".join(lines).split())
    assert max(map(len, lines)) <= 80


def test_a_regression_quotes_no_password(tmp_path):
    answers = "Done.", "I tried postgres://app:hunter2@db/shop."
    logs = (
        Log(checks=[{"answer": {"contains": word}} for word in ("Done", "Tested")]).finish(answer)
        for answer in answers
    )
    runs = [str(sealed_run(tmp_path, log)[0]) for log in logs]
    assert (
        "postgres://app:********@db"
        in CliRunner().invoke(main, ["diff", *runs], env={"COLUMNS": "200"}).stdout
    )
