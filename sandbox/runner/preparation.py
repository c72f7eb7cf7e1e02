"""Checking and fixing a run's inputs, before any container exists."""

import os
import ssl
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from sandbox.config.assessments import Suite
from sandbox.config.load import ScenarioFile
from sandbox.config.yaml import Location
from sandbox.container.docker import Engine
from sandbox.container.image_config import ImageConfig
from sandbox.errors import InputError
from sandbox.proxy.process import Upstream
from sandbox.verifier.layout import MAX_TRIALS


def upstream(proxy: str | None, ca: Path | None) -> Upstream:
    """Reads --upstream-proxy, --upstream-ca and NO_PROXY, which say how this machine reaches real hosts."""
    try:
        parts = urlsplit(proxy or "http://unused")
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError("--upstream-proxy is not an HTTP proxy's URL. Write it like http://proxy.test:3128")
    try:
        pem = ca.read_text("ascii", "ignore") if ca else None
        if pem is not None:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem or "-")
    except ssl.SSLError:
        raise InputError(f"--upstream-ca {ca} holds no certificate. Give a file in PEM format") from None
    except OSError as error:
        raise InputError(f"--upstream-ca {ca}: {error.strerror}") from None
    # As in curl and requests, the name in lower case comes first.
    return Upstream(proxy, pem, os.environ.get("no_proxy") or os.environ.get("NO_PROXY", ""))


def trial_counts(suite: Suite, trials: int | None) -> list[int]:
    """Each scenario's number of trials, given --trials."""
    counts = suite.counts(trials)
    if sum(counts) > MAX_TRIALS:
        raise InputError(
            f"these scenarios come to {sum(counts):,} trials, and a run holds at most {MAX_TRIALS:,}. "
            "Lower --trials, or make several runs"
        )
    return counts


def image_names(suite: Suite, given: str | None) -> list[str]:
    """The name of each scenario's image, given --image."""
    names = []
    for file in suite.scenarios:
        scenario = file.case.scenario
        own = scenario.image or (scenario.agent.overlay.image if scenario.agent.overlay else None)
        if (name := own if given is None else given) is None:
            raise file.source.error([], "no image is named. Give --image, or add `image` to the scenario")
        names.append(name)
    return names


def agent_images(engine: Engine, names: Sequence[str], suite: Suite) -> dict[str, ImageConfig]:
    """The images under test by their names, once it is clear that the suite accepts them and can start them."""
    images: dict[str, ImageConfig] = {}
    for name, file in zip(names, suite.scenarios, strict=True):
        if name not in images:
            try:
                images[name] = engine.images.get(name)
            except InputError as error:
                is_own = name == file.case.scenario.image
                raise file.source.error(["image"], str(error)) if is_own else error from None
            suite.check_image(name, images[name].digest)
        if not (file.case.scenario.command or images[name].entrypoint or images[name].cmd):
            raise file.source.error(
                ["agent"], f"the image {name} has no ENTRYPOINT or CMD. Set agent.command, here or in --agent"
            )
    return images


def with_pinned_images(suite: Suite, engine: Engine) -> Suite:
    """The suite with the images of services and `command` checks named by digest, so that the plan covers them."""
    return replace(suite, scenarios=[_pinned(file, engine) for file in suite.scenarios])


def _pinned(file: ScenarioFile, engine: Engine) -> ScenarioFile:
    def digest(name: str, location: Location, *, needs_command: bool = False) -> dict[str, str]:
        try:
            image = engine.images.get(name)
        except InputError as error:
            raise file.source.error([*location, "image"], str(error)) from None
        if needs_command and not (image.entrypoint or image.cmd):
            raise file.source.error(location, f"the image {name} has no ENTRYPOINT or CMD. Set `command`")
        return {"image": image.digest}

    scenario = file.case.scenario
    services, checks = dict(scenario.services), list(scenario.checks)
    for host, service in scenario.services.items():
        if service.image:
            pinned = digest(service.image, ["services", host], needs_command=not service.command)
            services[host] = service.model_copy(update=pinned)
    for index, check in enumerate(scenario.checks):
        if check.command and check.command.image:
            command = check.command.model_copy(
                update=digest(check.command.image, ["checks", index, "command"])
            )
            checks[index] = check.model_copy(update={"command": command})
    changed = {"services": services, "checks": tuple(checks)}
    scenario = scenario.model_copy(update={key: value for key, value in changed.items() if value})
    return replace(file, case=file.case.model_copy(update={"scenario": scenario}))
