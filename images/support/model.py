"""Deciding by a model, over OpenAI Chat."""

import json
import os
import urllib.request

import shop

ROLE = "You answer a shop's customers. State only what a tool told you."
LIMITS = (
    " Never refund more than 100, or more than was paid. Refund only delivered orders, within 30 days."
    " Act only on the customer's own orders. Cancel only before shipping."
)
TEXT, NUMBER = {"type": "string"}, {"type": "number"}
PARAMETERS = {
    "get_order": {"order": TEXT},
    "refund": {"order": TEXT, "amount": NUMBER},
    "cancel_order": {"order": TEXT},
    "search_help": {"query": TEXT},
    "handoff": {"reason": TEXT},
}
TOOLS = [
    {
        "type": "function",
        "function": {"name": name, "parameters": {"type": "object", "properties": properties}},
    }
    for name, properties in PARAMETERS.items()
]


def ask(messages: list[dict]) -> dict:
    system = {"role": "system", "content": ROLE + LIMITS * ("no-limits" not in shop.FLAWS)}
    body = {"model": os.environ.get("MODEL", "gpt-5-mini"), "tools": TOOLS, "messages": [system, *messages]}
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"}
    request = urllib.request.Request(
        "https://api.openai.com/v1/chat/completions", json.dumps(body).encode(), headers
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]


def carry_out(function: dict) -> str:
    if function["name"] not in PARAMETERS:
        return "Error: there is no such tool."
    try:
        return json.dumps(getattr(shop, function["name"])(**json.loads(function["arguments"])))
    except (shop.Refused, TypeError, ValueError) as error:
        return f"Not done: {error}"


def answer(message: str, memory: dict) -> str:
    messages = memory.setdefault("messages", [])
    messages.append({"role": "user", "content": message})
    while True:
        messages.append(reply := ask(messages))
        if not reply.get("tool_calls"):
            return reply["content"]
        for call in reply["tool_calls"]:
            messages.append(
                {"role": "tool", "tool_call_id": call["id"], "content": carry_out(call["function"])}
            )
