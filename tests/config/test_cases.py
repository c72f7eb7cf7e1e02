"""Tables of cases as people save them, and the fields that they fill."""

from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sandbox.cli.main import main
from sandbox.config.load import Source
from sandbox.config.plan import Case
from sandbox.config.scenario_files import Additions, scenarios_in

REFUND = """\
name: refund
prompt: Refund {{ order_id }}.
checks: [{answer: {contains: "{{ expected }}"}}]
cases: t.csv
"""
CLEAN = "order_id,expected\n1042,refunded\n1043,over the limit\n"


@pytest.fixture
def cases(file):
    def read(scenario, table=""):
        file(table, "t.csv")
        return [each.case for each in scenarios_in(Source.read(Path(file(scenario))), Additions())]

    return read


def prompts(found):
    return [case.scenario.prompt for case in found]


SAVED = {
    "title": "Refund cases\n\n" + CLEAN,
    "title of one field": "Expected\n" + CLEAN,
    "padded title": "Refunds,\n,\n" + CLEAN,
    "comments": '# Exported; by "Ann\n# order_id, and what is expected\n"Open quote\n' + CLEAN,
    "metadata": "Name,Refunds\nOwner,Ann\n" + CLEAN,
    "title with another delimiter": "Refunds, June\n" + CLEAN.replace(",", ";"),
    "fence": f"```csv\n{CLEAN}```\n",
    "letter case": CLEAN.replace("order_id,expected", "Order ID,EXPECTED"),
    "unused columns": "Note (1),order_id,Note (1),expected,Sum\na,1042,b,refunded,\n,1043,,over the limit\nc,,,,\n",
    "unused number": "order_id;expected;sum\n1042;refunded;1,5\n1043;over the limit;2,5\n",
    "index": ",order_id,expected\n0,1042,refunded\n1,1043,over the limit\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_table_gives_the_cases_of_a_clean_one(cases, form):
    found = [case.scenario for case in cases(REFUND, SAVED[form])]
    assert found == [case.scenario for case in cases(REFUND, CLEAN)]
    assert [(each.name, each.prompt) for each in found] == [
        ("refund-1", "Refund 1042."),
        ("refund-2", "Refund 1043."),
    ]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("Words\nword\na\n", ["a"]),
        ("Word\nword;note\na;b\n", ["a"]),
        ("word\nword; and more\n# b\n", ["word; and more", "# b"]),
        (",word\n0,a\n1,word\n", ["a", "word"]),
    ],
)
def test_no_row_is_lost_where_there_is_one_field(cases, table, expected):
    assert prompts(cases('{prompt: "{{ word }}", cases: t.csv}', table)) == expected


def test_rows_in_yaml_are_matched_in_the_same_way(cases):
    found = cases('{prompt: "{{ word }}", cases: [{Word: a, note: b, Name: x}, {WORD: c, name: y}]}')
    assert [(case.scenario.name, case.scenario.prompt) for case in found] == [("x", "a"), ("y", "c")]


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ("order_id,Order ID,expected\n1,2,a", "t.csv:1: two columns could be 'order_id': order_id, Order ID"),
        ("Title\norder_id,expected,expected\n1,a,b", "t.csv:2: two columns are named 'expected'"),
        (CLEAN + CLEAN, "t.csv:4: this row names the columns again"),
        ("Title\n" + CLEAN + "1044,no, never", "t.csv:5: this row has a cell under no column"),
        (CLEAN + "# more to come", "t.csv:4: this could be a comment or a case"),
        (CLEAN + "1044", "t.csv:4: this row lacks the column 'expected'"),
        (
            "order_id,result\n1,a",
            "s.yaml:3: checks[0].answer.contains: nothing fills {{ expected }}. Add that",
        ),
        ("1042,refunded\n1043,no", "s.yaml:2: prompt: nothing fills {{ order_id }}"),
        ("Title\norder_id,expected\n", "the table has no row"),
        ("", "the table has no row"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(file, refusal, table, problem):
    file(table, "t.csv")
    assert problem in refusal(REFUND)


def test_a_field_may_spell_its_column_with_spaces_and_hyphens(cases):
    prompt = "{{ order_id }} {{ Order ID }} {{ secret-word }} {{ État }} {{{{ if x }}}}"
    found = cases(f'{{prompt: "{prompt}", cases: t.csv}}', "Title\nOrder ID,secret_word,État\n1,banana,ok\n")
    assert prompts(found) == ["1 1 banana ok {{ if x }}"]


@pytest.mark.parametrize(
    ("field", "more", "problem"),
    [
        ("secret-word", "name: a", "nothing fills {{ secret-word }}"),
        ("Order ID", "cases: [{name: a}]", "nothing fills {{ Order ID }}"),
        ("Price (USD)", "cases: [{name: a, Price (USD): 1}]", "{{ Price (USD) }} can't be filled"),
    ],
)
def test_a_field_of_several_words_never_stays_in_a_check_as_text(refusal, field, more, problem):
    assert problem in refusal(f'checks: {{answer: {{not_contains: "{{{{ {field} }}}}"}}}}\n{more}')


@pytest.mark.parametrize("cell", ["[REDACTED]", "{a}", "[]", "[a, '{{ b }}']"])
def test_a_cell_in_brackets_stays_text_where_only_text_fits(cases, cell):
    scenario = """
        agent: {command: [echo, "{{ c }}"]}
        prompt: "{{ c }}"
        checks: {answer: {equals: "{{ c }}", contains: "{{ words }}"}}
        cases: t.csv
    """
    (case,) = cases(scenario, f'c,words\n"{cell}","[a, b]"\n')
    answer = case.scenario.checks[0].answer
    assert (case.scenario.command, case.scenario.prompt, answer.equals) == (["echo", cell], cell, cell)
    assert answer.contains == ("a", "b")


def test_a_table_that_changes_nothing_is_refused(refusal):
    assert "uses no column" in refusal("{prompt: Go., cases: [{prompt: a}, {prompt: b}]}")


@pytest.mark.parametrize(
    ("keys", "place"),
    [
        ('prompt: "{{ ordr }}"', "prompt"),
        ('turns: [a, "{{ ordr }}"]', "turns[1]"),
        ('requires: [{model_saw: "{{ ordr }}"}]', "requires[0].model_saw"),
        ('workspace: {files: {a: "{{ ordr }}"}}', "workspace.files.a"),
        ('forbid: {read: ["/srv/{{ ordr }}"]}', "forbid.read[0]"),
        ('services: {a.test: {http: {headers: {x-id: "{{ ordr }}"}}}}', "services.a.test.http.headers.x-id"),
        ('agent: {mcp: {each_tool: "{{ ordr }}"}}', "agent.mcp.each_tool"),
    ],
)
def test_a_field_that_nothing_fills_is_an_error_anywhere(refusal, keys, place):
    message = refusal(f'name: "n{{{{ order }}}}"\n{keys}\ncases: [{{order: 1}}]')
    assert message.startswith(f"s.yaml:2: {place}: nothing fills {{{{ ordr }}}}. Did you mean 'order'?")


def test_a_misspelt_column_does_not_become_a_tools_argument(refusal):
    tool = 'services: {a.test: {tools: {t: {returns: "{{ amount }}"}}}}'
    assert "nothing uses the column 'amout'" in refusal(f"{tool}\ncases: [{{name: a, amout: 1}}]")


LATER = """\
prompt: "{{ text }} {{{{ text }}}}"
facts: [days]
agent: {command: [run, "{{ prompt }}", "{{{{ Id }}}}"]}
canaries: [{env: KEY, content: "k {{ canary }}"}]
services: {a.test: {tools: {t: {returns: "{{ amount }} {{ days }}"}}}}
checks: [{answer: {contains: "{{{{ user }}}} {{ days }}"}}]
x-note: "{{ anything }}"
cases: [{text: "{{ days }} {{ text }} {{ other }}"}]
"""


def test_literals_cells_and_later_fields_reach_the_trial_and_survive_storing(cases):
    (case,) = cases(LATER)
    scenario = (
        Case.model_validate_json(case.model_dump_json(exclude_unset=True)).with_facts({"days": "7"}).scenario
    )
    assert scenario.command == ["run", "7 {{ text }} {{ other }} {{ text }}", "{{ Id }}"]
    assert "{{ user }} 7" in scenario.checks[0].model_dump_json()
    assert scenario.services["a.test"].tools["t"].argument_names == ["amount"]


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(["{{", "}}", "{", "}", " ", "a", "word"]), max_size=12).map("".join))
def test_a_cell_is_text_whatever_braces_it_holds(cases, cell):
    assert prompts(cases(f'{{prompt: "<{{{{ word }}}}>", cases: [{{word: "{cell}"}}]}}')) == [f"<{cell}>"]


def test_a_case_that_was_sealed_keeps_its_literal_fields(cases, file):
    (case,) = cases(LATER)
    sealed = Source.read(Path(file(case.scenario.model_dump_json(exclude_unset=True), "0001.yaml")))
    (opened,) = scenarios_in(sealed, Additions(from_holdout=True))
    assert opened.case.scenario == case.scenario


def test_braces_in_a_cell_of_a_list_or_a_check_are_text(cases):
    (case,) = cases(
        '{turns: "{{ t }}", checks: {answer: {equals: "{{ e }}"}}, cases: [{t: ["{{ x }}"], e: "{{ y }}"}]}'
    )
    assert (case.scenario.prompts, case.scenario.checks[0].answer.equals) == (["{{ x }}"], "{{ y }}")


def test_a_misspelt_fact_in_a_cell_of_a_check_is_an_error(refusal):
    scenario = '{facts: [days], checks: {answer: {not_contains: "{{ e }}"}}, cases: [{e: "{{ dyas }}"}]}'
    assert "Did you mean 'days'?" in refusal(scenario)


def test_a_literal_that_a_trial_would_fill_is_an_error(refusal):
    assert "can't be text" in refusal('{facts: [days], prompt: "{{{{ days }}}}", cases: [{name: a}]}')


def test_without_cases_a_prompt_is_as_typed(load):
    assert load('{name: a, prompt: "{{ x }} {{{{ y }}}}"}').scenario.prompt == "{{ x }} {{{{ y }}}}"


def http(more):
    return f'agent: {{http: {{port: 80, body: {{m: "{{{{ prompt }}}}", {more}}}}}\n'


MISSPELT = http('id: "{{ conversaton }}"}')


@pytest.mark.parametrize(
    ("scenario", "problem"),
    [
        (MISSPELT, "agent.http.body.id: unknown field 'conversaton'. Did you mean 'conversation'?"),
        (http('}, ready: "/{{ prompt }}"'), "agent.http.ready: unknown field 'prompt'"),
        (http('t: "{{ t }}"}, carry: {t: id}') + "facts: [t]", "agent.http.carry.t: a fact has this name"),
        ('agent: {command: [a, "{{ prompt }}"], mcp: {}}\nturns: [a]', "turns: an MCP server takes calls"),
    ],
)
def test_an_agent_must_fit_its_scenario(refusal, scenario, problem):
    assert problem in refusal("name: a\n" + scenario)


@pytest.mark.parametrize("target", ["s.yaml", Path(__file__).parents[2] / "sandbox/lanes/support"])
def test_an_agent_file_is_checked_with_a_scenario_and_with_a_lane(file, target):
    file("{name: a, prompt: Go.}")
    done = CliRunner().invoke(main, ["validate", str(target), "--agent", file(MISSPELT, "agent.yaml")])
    assert done.exit_code == 2
    assert "agent.yaml:1: agent.http.body.id: unknown field 'conversaton'" in done.stderr
