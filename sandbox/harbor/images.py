"""A task's images. Its Dockerfiles are built by the user's own `docker build`, which is not watched."""

import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sandbox.container.building import docker_command
from sandbox.container.derived_images import tag_for, with_files
from sandbox.container.docker import Engine
from sandbox.container.image_config import ImageConfig
from sandbox.errors import InputError
from sandbox.harbor.compose import COMPOSE_FILE, MAIN, Build, ResolvedService
from sandbox.harbor.folder import inside, script, wholly_inside
from sandbox.harbor.task import Task, TaskStep

REPOSITORY = "mythos-sandbox/task"
LOG_FOLDERS = ("/logs", "/logs/agent", "/logs/verifier", "/logs/artifacts")
SOLUTION = "/solution"
STEPS = "/opt/harbor-steps"
"""Holds each step's `workdir`, and for --oracle its `solution`, until the step begins."""


@dataclass(frozen=True)
class TaskImages:
    main: ImageConfig
    workdir: str
    sidecars: dict[str, ImageConfig]
    verifiers: dict[str, ImageConfig]
    """By step, where the tests have a container of their own."""


def solution_files(task: Task) -> tuple[dict[str, Path], dict[str, Path]]:
    """The folders that --oracle adds to the image, and the scripts in them."""
    places = {
        f"{STEPS}/{step.name}/solution" if step.name else SOLUTION: step.solution for step in task.steps
    }
    scripts = {
        f"{place}/solve.sh": script(folder / "solve.sh", task.folder) for place, folder in places.items()
    }
    return {place: wholly_inside(folder, task.folder) for place, folder in places.items()}, scripts


class Builder:
    """Makes the images of one task."""

    def __init__(self, engine: Engine, task: Task, tell: Callable[[str], None]) -> None:
        self._engine, self._task, self._tell = engine, task, tell
        self._environment = task.folder / "environment"

    def images(self, replacement: str | None, *, with_solution: bool) -> TaskImages:
        """`replacement` stands in for the image that the task names or builds."""
        task, main = self._task, self._task.compose.main
        base = self._engine.images.get(replacement) if replacement else self._main()
        workdir = task.file.environment.workdir or main.service.working_dir or base.working_folder or "/"
        files, programs = solution_files(task) if with_solution else ({}, {})
        files |= {f"{STEPS}/{step.name}/workdir": step.workdir for step in task.steps if step.workdir}
        is_built = any((self._environment / name).exists() for name in ("Dockerfile", COMPOSE_FILE))
        if self._environment.is_dir() and not is_built:
            files[workdir] = wholly_inside(self._environment, task.folder)
        folders = (*LOG_FOLDERS, *([SOLUTION] if with_solution and task.file.steps else []))
        name = with_files(
            self._engine,
            base,
            task.name,
            files={**main.files, **files},
            programs=programs,
            open_folders=folders,
            env=task.env,
        )
        return TaskImages(
            main=self._engine.images.get(name),
            workdir=workdir,
            sidecars={name: self._sidecar(name, each) for name, each in task.compose.sidecars.items()},
            verifiers={
                each.name: self._verifier(each, base) for each in task.steps if each.verifier.is_separate
            },
        )

    def _main(self) -> ImageConfig:
        """The image that the task names is pulled only if it has no Dockerfile to build it from."""
        service = self._task.compose.main.service
        named = self._task.file.environment.docker_image or (None if service.build else service.image)
        build = service.build or Build()
        can_be_built = (self._environment / build.context / build.dockerfile).is_file()
        if named and (self._engine.images.has(named) or not can_be_built):
            return self._pulled(named)
        if named:
            self._tell(f"{self._task.name}: Docker has no image {named}, so its Dockerfile is used")
        return self._built(MAIN, self._environment, build)

    def _sidecar(self, name: str, container: ResolvedService) -> ImageConfig:
        service = container.service
        if service.build:
            base = self._built(name, self._environment, service.build)
        elif service.image:
            base = self._pulled(service.image)
        else:
            raise InputError(f"{self._environment / COMPOSE_FILE}: the service {name} has no image or build")
        label = f"{self._task.name}-{name}"
        return self._engine.images.get(
            with_files(self._engine, base, label, files=container.files, env=container.env)
        )

    def _verifier(self, step: TaskStep, main: ImageConfig) -> ImageConfig:
        settings = step.verifier.environment
        if settings and settings.docker_image:
            return self._pulled(settings.docker_image)
        if folder := step.verifier_context:
            return self._built(f"tests-{step.name}", folder, Build())
        label, env = f"{self._task.name}-tests", {} if settings else self._task.env
        return self._engine.images.get(with_files(self._engine, main, label, files={}, env=env))

    def _pulled(self, name: str) -> ImageConfig:
        if not self._engine.images.has(name):
            self._tell(f"{self._task.name}: pulling {name}")
            self._docker(f"the image {name} could not be pulled", "pull", "--", name)
        return self._engine.images.get(name)

    def _built(self, service: str, folder: Path, build: Build) -> ImageConfig:
        task = self._task
        context = inside(folder / build.context, task.folder).absolute()
        if not (dockerfile := inside(context / build.dockerfile, task.folder)).is_file():
            raise InputError(f"{dockerfile} is missing, and the task names no image in its place")
        name = f"{REPOSITORY}:{tag_for(f'{task.name}-{service}', str(dockerfile), repr(build))}"
        # Docker would fill an argument that has no value from this process's variables.
        options = [f"--build-arg={key}={value}" for key, value in build.args.items() if value is not None]
        options += [f"--target={build.target}"] if build.target else []
        self._tell(f"{task.name}: building {os.path.relpath(dockerfile, task.folder)}, which is not watched")
        failure = f"{dockerfile} could not be built"
        self._docker(
            failure, "build", "--force-rm", f"--tag={name}", f"--file={dockerfile}", *options, str(context)
        )
        return self._engine.images.get(name)

    def _docker(self, failure: str, *arguments: str) -> None:
        seconds = self._task.file.environment.build_timeout_sec
        try:
            problem = docker_command(list(arguments), self._tell, seconds)
        except subprocess.TimeoutExpired:
            raise InputError(f"{failure} in the {seconds:g} s of the task's build_timeout_sec") from None
        if problem:
            raise InputError(f"{failure}: {problem}. Mend it, or add --skip {self._task.name}")
