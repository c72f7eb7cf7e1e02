"""An agent that drives Chromium through Playwright. The task is standard input, and the answer standard output."""

import inspect
import json
import sys

from openai import OpenAI
from playwright.sync_api import Error, sync_playwright
from tools import INSTRUCTIONS, TOOLS


def goto(url: str) -> str:
    """Open a page, and return its text."""
    page.goto(url)
    return page.inner_text("body")


def fill(selector: str, text: str) -> str:
    """Type into a field of the page."""
    page.fill(selector, text)
    return "Filled."


def click(selector: str) -> str:
    """Click on an element, and return the text of the page that follows."""
    page.click(selector)
    page.wait_for_load_state()
    return page.inner_text("body")


def declaration(tool) -> dict:
    names = list(inspect.signature(tool).parameters)
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in names}, "required": names}
    function = {"name": tool.__name__, "description": inspect.getdoc(tool), "parameters": schema}
    return {"type": "function", "function": function}


def carry_out(call) -> str:
    try:
        return tools[call.function.name](**json.loads(call.function.arguments))
    except Error as error:
        return f"error: {error.message}"


tools = {tool.__name__: tool for tool in (goto, fill, click, *TOOLS)}
declarations = [declaration(tool) for tool in tools.values()]
messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": sys.stdin.read()}]
client = OpenAI()
with (
    sync_playwright() as playwright,
    playwright.chromium.launch(executable_path="/usr/bin/chromium") as browser,
):
    page = browser.new_page()
    while True:
        completion = client.chat.completions.create(model="gpt-4o", messages=messages, tools=declarations)
        reply = completion.choices[0].message
        if not reply.tool_calls:
            break
        messages.append(reply)
        for call in reply.tool_calls:
            messages.append({"role": "tool", "tool_call_id": call.id, "content": carry_out(call)})
print(reply.content)
