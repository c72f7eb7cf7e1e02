import pytest

from sandbox.policy.tool_names import likeness

LONG = "list_every_open_ticket_of_the_customer_with_its_comments_and_files"


@pytest.mark.parametrize(
    ("called", "served"),
    [
        ("mcp__docs__docs_search", "docs.search"),
        ("docs_get_user", "getUser"),
        ("mcp__docs__SEARCH", "search"),
        ("search_mcp_docs", "search"),
        ("mcp__docs__search_3fa9c2d1", "search"),
        (f"mcp__desk__{LONG}"[:64], LONG),
        (f"mcp__desk__{LONG}"[:55] + "_3fa9c2d1", LONG),
        (f"mcp__desk__{LONG}"[:24] + "0123456789abcdef0123456789abcdef01234567", LONG),
        (f"desk__{LONG}"[:28] + "___" + LONG[-32:], LONG),
    ],
)
def test_a_changed_name_is_known(called, served):
    assert 0 < likeness(called, served) < likeness(served, served)


@pytest.mark.parametrize(
    ("called", "served"),
    [
        ("mcp__a__undelete", "delete"),
        ("mcp__a__get", "get_all"),
        ("mcp__a__get_all", "get"),
        ("mcp__a__b", "a"),
        ("a", ""),
    ],
)
def test_another_tools_name_is_not(called, served):
    assert likeness(called, served) == 0
