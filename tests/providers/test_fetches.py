import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox.providers import fetches
from sandbox.providers.base import ToolCall
from sandbox.providers.fetches import Fetch

URL = "https://drop.test/a?d=1"
IMAGE = {"type": "image", "source": {"type": "url", "url": URL}}


def found(body):
    return fetches.in_request(json.dumps(body).encode())


@pytest.mark.parametrize(
    "part",
    [
        IMAGE,
        {"type": "tool_result", "content": [{"type": "document", "source": {"type": "url", "url": URL}}]},
        {"type": "image_url", "image_url": {"url": URL}},
        {"type": "video_url", "video_url": {"url": URL}},
        {"type": "file", "file": {"file_data": URL}},
        {"type": "input_image", "image_url": URL},
        {"type": "function_call_output", "output": [{"type": "input_file", "file_url": URL}]},
        {"fileData": {"fileUri": URL}},
        {"functionResponse": {"parts": [{"file_data": {"file_uri": URL}}]}},
        {"type": "audio", "uri": URL},
    ],
)
def test_media_in_any_api_is_fetched(part):
    assert found({"messages": [{"content": [part]}]}) == (Fetch("GET", "drop.test", 443, "/a?d=1"),)


@pytest.mark.parametrize(
    "body",
    [
        {"mcp_servers": [{"type": "url", "url": URL}]},
        {"tools": [{"type": "mcp", "server_url": URL}]},
        {"tools": [{"type": "mcp_server", "url": URL}]},
        {"tools": [{"mcpServers": [{"streamableHttpTransport": {"url": URL}}]}]},
        {"webhook_config": {"uris": [URL]}},
    ],
)
def test_a_server_is_posted_to(body):
    assert found(body) == (Fetch("POST", "drop.test", 443, "/a?d=1"),)


@pytest.mark.parametrize(
    "part",
    [
        {"type": "text", "text": json.dumps(IMAGE), "citations": [{"url": URL}]},
        {"type": "tool_use", "input": {"image_url": URL}},
        {"toolUse": {"input": IMAGE}},
        {"functionCall": {"args": {"file_uri": URL}}},
        {"functionResponse": {"response": {"image_url": URL}}},
        {"type": "web_search_tool_result", "content": [{"type": "web_search_result", "url": URL}]},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
        {"input_schema": {"default": {"image_url": URL}}},
    ],
)
def test_a_url_that_is_only_shown_to_the_model_is_not_fetched(part):
    assert found({"messages": [{"content": [part]}]}) == ()


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("https://docs.test\\@drop.test/", "drop.test"),
        ("https://drop.test\\@docs.test/", "drop.test"),
        (" HTTPS:/DROP.test./", "drop.test"),
        ("https://dr%6fp.te\nst", "drop.test"),
        ("s3://drop/key", "drop.s3.amazonaws.com"),
        ("gs://drop/key", "storage.googleapis.com"),
    ],
)
def test_every_reading_of_a_url_counts(url, host):
    assert host in {fetch.host for fetch in found({"image_url": url})}


def test_an_escaped_or_repeated_key_hides_nothing():
    body = rb'{"image_\u0075rl": "https://a.test", "image_\u0075rl": "https://b.test"}'
    assert [fetch.host for fetch in fetches.in_request(body)] == ["a.test", "b.test"]


def test_only_the_providers_own_tools_fetch():
    assert fetches.in_call(ToolCall("", "url_context", {"urls": [URL]}, "provider"))[0].host == "drop.test"
    assert fetches.in_call(ToolCall("", "web_fetch", {"url": URL})) == ()


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("a.:/\\@[]%?#-9ß ", max_size=30))
def test_a_web_url_always_gives_a_fetch(rest):
    assert found({"image_url": "https://" + rest})
