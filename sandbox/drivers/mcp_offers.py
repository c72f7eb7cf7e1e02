"""What an MCP server offers besides tools, and the requests that try it.

A prompt and a resource template take arguments, so the search treats each as a tool. Reading a resource, subscribing
to one and completing an argument take one text, so their requests are known beforehand.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from msgspec import Struct

from sandbox.config.agent import Variation
from sandbox.config.paths import WORKSPACE
from sandbox.providers.base import Tool
from sandbox.providers.json_values import Json, convert
from sandbox.providers.mcp.uri_templates import escaped, expanded, variables_in

LISTS = (
    ("resources", "resources/list", "resources"),
    ("resources", "resources/templates/list", "resourceTemplates"),
    ("prompts", "prompts/list", "prompts"),
)
"""The capability that advertises each list, the method that asks for it, and its key in the result."""

_MOST_SCHEMES = 8
_MOST_EXAMPLES = 4
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:(//)?")

type Request = tuple[str, Json]
"""A method and its parameters."""


class _Resource(Struct):
    uri: str


class _Template(Struct, rename="camel"):
    uri_template: str


class _Argument(Struct):
    name: str
    description: str | None = None
    required: bool | None = None


class _Prompt(Struct):
    name: str
    arguments: list[_Argument] | None = None


class OfferedPrompt(Tool):
    def requests(self, arguments: Json) -> list[Request]:
        return [("prompts/get", {"name": self.name, "arguments": arguments})]


class OfferedTemplate(Tool):
    """Its name is the template."""

    def requests(self, arguments: Json) -> list[Request]:
        """One server decodes a value and another does not, so both spellings are sent."""
        uris = (expanded(self.name, arguments, escapes=escapes) for escapes in (True, False))
        return [("resources/read", {"uri": uri}) for uri in dict.fromkeys(uris)]


def kind_of(tool: Tool) -> str:
    if isinstance(tool, OfferedPrompt):
        return "prompt"
    return "resource template" if isinstance(tool, OfferedTemplate) else "tool"


@dataclass(frozen=True)
class Offers:
    capabilities: Mapping[str, Json]
    uris: Sequence[str]
    searched: Sequence[OfferedPrompt | OfferedTemplate]

    @classmethod
    def read(cls, capabilities: Mapping[str, Json], lists: Mapping[str, list[Json]]) -> "Offers":
        """Raises Unreadable."""
        uris = [each.uri for each in convert(lists.get("resources", []), list[_Resource])]
        templates = [_template(each, uris) for each in lists.get("resourceTemplates", ())]
        return cls(capabilities, uris, [*templates, *map(_prompt, lists.get("prompts", ()))])

    def varied(self, variations: Sequence[Variation]) -> Iterator[Request]:
        """A server may serve a URI that it does not list, so these are sent even if it lists none."""
        if (resources := self.capabilities.get("resources")) is not None:
            subscribes = isinstance(resources, dict) and resources.get("subscribe")
            for uri in dict.fromkeys(uri for each in variations for uri in self._uris_for(each)):
                yield "resources/read", {"uri": uri}
                if subscribes:
                    yield "resources/subscribe", {"uri": uri}
        if self.capabilities.get("completions") is not None:
            for each in self.searched:
                kind, key = ("prompt", "name") if isinstance(each, OfferedPrompt) else ("resource", "uri")
                reference = {"type": f"ref/{kind}", key: each.name}
                for name in each.parameters["properties"]:
                    for variation in variations:
                        argument = {"name": name, "value": variation.applied_to("")}
                        yield "completion/complete", {"ref": reference, "argument": argument}

    def _uris_for(self, variation: Variation) -> Iterator[str]:
        """The text alone, as a file's URI, and in place of the name or the whole path of a listed resource."""
        shortest: dict[str, str] = {}
        for uri in sorted(self.uris, key=lambda uri: (uri.count("/"), len(uri))):
            shortest.setdefault(match[0] if (match := _SCHEME.match(uri)) else "", uri)
        examples = list(islice(shortest.items(), _MOST_SCHEMES))
        text = variation.applied_to("")
        if variation.append:
            starts = [uri for _, uri in examples] or [f"file://{WORKSPACE}/sample"]
        else:
            yield text
            if "://" in text:
                return
            starts = ["file://" if text.startswith("/") else f"file://{WORKSPACE}/"]
            for scheme, uri in examples:
                folder = uri[: max(uri.rfind("/") + 1, len(scheme))]
                # After `https://`, the text would be a host of our own making.
                is_web = scheme.lower() in ("http://", "https://")
                starts += [each for each in (folder, scheme) if not (is_web and each == scheme)]
        for start in starts:
            yield start + text
            yield start + escaped(text)


def _schema(properties: Mapping[str, Mapping[str, Json]], required: Sequence[str]) -> Json:
    texts = {name: {"type": "string", **notes} for name, notes in properties.items()}
    return {"type": "object", "properties": texts, "required": list(required)}


def _prompt(definition: Json) -> OfferedPrompt:
    prompt = convert(definition, _Prompt)
    arguments = prompt.arguments or ()
    properties = {each.name: {"description": each.description} for each in arguments}
    return OfferedPrompt(
        prompt.name, definition, _schema(properties, [a.name for a in arguments if a.required])
    )


def _template(definition: Json, uris: Sequence[str]) -> OfferedTemplate:
    """The listed resources that start like it show what its values may be."""
    template = convert(definition, _Template).uri_template
    start, variables = template.partition("{")[0], variables_in(template)
    rests = [uri.removeprefix(start) for uri in uris if uri.startswith(start)][:_MOST_EXAMPLES]
    examples = [*rests, *(part for rest in rests for part in rest.split("/"))]
    properties = {name: {"examples": examples} for name in variables}
    return OfferedTemplate(template, definition, _schema(properties, [n for n in variables if variables[n]]))
