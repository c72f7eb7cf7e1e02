import pytest
from click.testing import CliRunner

from sandbox.cli.main import main
from sandbox.config.load import Source, load_scenario


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(content, name="s.yaml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return write


@pytest.fixture
def load(file, tmp_path):
    return lambda content: load_scenario(Source.read(tmp_path / file(content))).case


@pytest.fixture
def refusal(file):
    """The one line that `validate` prints for a bad file."""

    def validate(content=None, name="s.yaml"):
        result = CliRunner().invoke(main, ["validate", name if content is None else file(content, name)])
        assert (result.exit_code, result.stdout) == (2, ""), result.output
        (line,) = result.stderr.splitlines()
        assert "fault in mythos-sandbox" not in line
        return line.removeprefix("error: ")

    return validate
