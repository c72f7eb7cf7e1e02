"""`--agent FILE`: how one agent starts and which model it uses, for scenarios written without knowing it."""

from pathlib import Path

from sandbox.spec.extending import flattened, layers_of, merged
from sandbox.spec.fields import suggestion
from sandbox.spec.loading import Source
from sandbox.spec.nodes import Node

_KEYS = ("agent", "model", "policies", "housekeeping")
_ABOUT_THE_FILE = ("version", "description")


def read_agent(path: Path) -> Node:
    agent = flattened(layers_of(Source.read(path)))
    for name, item in agent.mapping.items():
        if name not in (*_KEYS, *_ABOUT_THE_FILE) and not name.startswith("x-"):
            raise item.error(f"{name}: a file for --agent can't set this. {suggestion(name, _KEYS)}")
    return agent.holding({name: item for name, item in agent.mapping.items() if name in _KEYS})


def with_agent(scenario: Node, agent: Node) -> Node:
    """The agent's models replace the scenario's, but the scenario's scripts stay: they are the test."""
    laid = merged(scenario, agent.without("model"))
    theirs, own = _models(agent), _models(scenario)
    if not theirs:
        return laid
    if own and theirs[0].get("host").value is None:
        theirs[0] = merged(own[0].without("script", "forward"), theirs[0])
    hosts = [model.get("host").value for model in theirs]
    scripted = [model for model in own if model.get("script").value is not None]
    first_is_free = all(model.get("host").value != hosts[0] for model in scripted)
    for model in scripted:
        if (host := model.get("host").value) in hosts:
            index = hosts.index(host)
        elif first_is_free:
            index, first_is_free = 0, False
        else:
            theirs.append(model)
            continue
        kept = theirs[index].without("forward", "private")
        theirs[index] = kept.holding(kept.mapping | {"script": model.get("script")})
    return laid.holding(laid.mapping | {"model": agent.get("model").holding(theirs)})


def _models(node: Node) -> list[Node]:
    return [each if each.mapping else each.holding({"host": each}) for each in node.get("model").entries]
