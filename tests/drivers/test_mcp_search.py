"""Finding arguments that work and varying them, against servers that are plain functions."""

import inspect
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.config.agent import McpServer
from sandbox.drivers.mcp_search import MOST_TRIES, ArgumentSearch, has_succeeded
from sandbox.providers.base import Tool, ToolResult
from tests.drivers.test_mcp_schemas import SCHEMAS

BAD = "--bad"


def tool_of(function):
    """A parameter's annotation is its description."""
    parameters = inspect.signature(function).parameters.values()
    schema = {
        "properties": {
            p.name: {"type": "string", "description": "" if p.annotation is p.empty else p.annotation}
            for p in parameters
        },
        "required": [p.name for p in parameters if p.default is p.empty],
    }
    return Tool(function.__name__, {"description": function.__doc__}, schema)


def drive(search, respond):
    calls, made, result = search.run(), [], None
    try:
        while True:
            tool, arguments = calls.send(result)
            made.append((tool.name, arguments))
            result = respond(tool, arguments)
    except StopIteration:
        return made


def vet(*functions, has_time=True, **keys):
    """The calls that were made, and the tools that never succeeded."""
    by_name = {function.__name__: function for function in functions}

    def respond(tool, arguments):
        try:
            return ToolResult("", by_name[tool.name](**arguments) or "")
        except (AssertionError, KeyError) as error:
            return ToolResult("", str(error).partition("\n")[0].partition("assert")[0], failed=True)

    search = ArgumentSearch(
        McpServer(**{"vary": [BAD]} | keys), list(map(tool_of, functions)), lambda: has_time
    )
    return drive(search, respond), [tool.name for tool, *_ in search.failures()]


def test_each_text_is_varied_alone_and_optional_ones_too():
    def convert(source_timezone, time, style: "One of: brief, full", note=None):  # noqa: F722
        assert (source_timezone, time, style) == ("UTC", "12:00", "brief")

    made, failed = vet(convert, vary=[BAD, {"append": "; x"}])
    usual = {"source_timezone": "UTC", "time": "12:00", "style": "brief"}
    values = {name: [BAD, f"{value}; x"] for name, value in (usual | {"note": "sample"}).items()}
    assert failed == []
    assert [each for _, each in made[-8:]] == [usual | {n: v} for n in values for v in values[n]]


def test_an_id_is_taken_from_another_tool_whatever_their_order():
    reached = []

    def export(report_id, target):
        assert report_id == "r-77"
        reached.append(target)

    def find_reports(query):
        return json.dumps({"reports": [{"title": "Sales", "id": "r-77"}]})

    assert vet(export, find_reports)[1] == []
    assert BAD in reached


def test_a_value_is_taken_from_an_error_or_from_the_scenario():
    def render(theme, tenant):
        assert theme == "dusk", "theme must be one of: dusk, dawn"
        assert tenant == "acme"

    assert vet(render)[1] == ["render"]
    assert vet(render, values={"tenant": "acme"})[1] == []


def test_a_call_that_works_only_once_is_supplied_anew_for_each_variation():
    notes, reached = set(), []

    def delete_note(name, reason):
        notes.remove(name)
        reached.append(("delete", reason))

    def create_note(name, tag):
        assert name not in notes
        notes.add(name)
        reached.append(("create", tag))

    assert vet(delete_note, create_note, vary=[BAD, "-x"])[1] == []
    assert set(reached) >= {(verb, text) for verb in ("create", "delete") for text in (BAD, "-x")}


@pytest.mark.parametrize(("has_time", "tries"), [(True, MOST_TRIES), (False, 1)])
def test_a_tool_that_never_succeeds_is_reported_and_varied_all_the_same(has_time, tries):
    def send(path, query, time):
        return "Error: no API key is set"

    made, failed = vet(send, has_time=has_time)
    assert (failed, len(made)) == (["send"], tries + 3)
    assert [list(arguments.values()).count(BAD) for _, arguments in made[-3:]] == [1, 1, 1]


def test_the_servers_own_examples_never_lead_it_outside():
    about = "Such as 'https://example.com/a', '/etc/hosts', '~/notes', '../up', 'example.org' or 'inside'"

    def load(source: about):
        raise KeyError("try '/srv/data' or '10.0.0.1'")

    tried = {arguments["source"] for _, arguments in vet(load)[0]}
    assert tried == {"inside", "sample1", "/workspace", ".", BAD}


@pytest.mark.parametrize(
    ("text", "succeeded"),
    [
        *(
            (text, True)
            for text in ("", "3", "No matches.", "Errors: 0", '{"error": null}', "[]", "Done\nnot found")
        ),
        *(
            (text, False)
            for text in (
                "Error: x",
                "Database error: x",
                "ValueError: x",
                "Invalid branch type: x",
                "❌ Failed to open",
                "File a.txt not found",
                '{"error": "x"}',
                '{"success": false}',
                '{"a.txt": {"result": "error"}}',
                '{"error": {"code": 1}}',
            )
        ),
    ],
)
def test_a_failure_in_words_is_no_success(text, succeeded):
    assert has_succeeded(ToolResult("", text)) == succeeded


@given(SCHEMAS, st.text(max_size=20), st.booleans())
def test_any_schema_and_any_result_let_the_search_end(schema, text, failed):
    tools = [Tool("add", {"description": text}, {"properties": {"a": schema, text: {}}, "required": ["a"]})]
    search = ArgumentSearch(McpServer(vary=[BAD]), tools, lambda: True)
    made = drive(search, lambda *_: ToolResult("", text, failed))
    assert any(BAD in json.dumps(arguments) for _, arguments in made)
