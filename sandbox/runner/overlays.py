"""The image that each scenario runs in, with the agent's own files laid over it."""

from sandbox.config.assessments import Suite
from sandbox.config.load import ScenarioFile
from sandbox.container.derived_images import with_overlay
from sandbox.container.docker import Engine
from sandbox.errors import InputError


def laid_over(engine: Engine, names: list[str], suite: Suite, given: str | None) -> list[str]:
    """`names` are those of the scenarios' images, and `given` is --image."""
    laid: dict[object, str] = {}
    keys = [
        (name, file.case.scenario.agent.overlay) for name, file in zip(names, suite.scenarios, strict=True)
    ]
    for key, file in zip(keys, suite.scenarios, strict=True):
        if key not in laid:
            laid[key] = _laid_over(engine, key[0], file, is_given=given is not None)
    return [laid[key] for key in keys]


def _laid_over(engine: Engine, name: str, file: ScenarioFile, *, is_given: bool) -> str:
    if not (overlay := file.case.scenario.agent.overlay):
        return name
    if not file.case.scenario.command and name != overlay.image:
        raise file.source.error(
            ["agent", "overlay"], f"the image {name} does not start it. Set agent.command"
        )
    base = engine.images.get(name)
    # --image and --baseline name the version under test, which another image's must not replace.
    if is_given and all(engine.images.holds(base, path) for path in overlay.paths):
        return name
    try:
        return with_overlay(engine, base, engine.images.get(overlay.image), overlay.paths)
    except InputError as error:
        raise file.source.error(["agent", "overlay"], str(error)) from None
