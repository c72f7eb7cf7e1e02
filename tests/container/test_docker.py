"""The engine's calls on images, against the real Docker."""

import io
import os
import stat
import uuid

import pytest

from sandbox.container.docker import Engine
from sandbox.container.docker.engine import engine_name
from sandbox.container.docker.errors import ImageRefused
from sandbox.container.docker.images import stream_error
from sandbox.errors import HostError

EMPTY_TAR = bytes(1024)


@pytest.mark.usefixtures("engine")
def test_an_image_is_imported_saved_removed_and_loaded_again():
    engine, repository = Engine(), f"mythos-sandbox-test-{uuid.uuid4().hex}"
    engine.images.import_layer(EMPTY_TAR, name := f"{repository}:1")
    layers, archive = engine.images.layer_digests(name), b"".join(engine.images.save(name, 512))
    engine.images.remove(name, prune=False)
    assert (engine.images.has(name), engine.images.tags_in(repository), len(layers)) == (False, [], 1)
    engine.images.load(io.BytesIO(archive))
    found = engine.images.has(name), engine.images.tags_in(repository), engine.images.layer_digests(name)
    engine.images.remove(name)
    assert found == (True, [name], layers)


@pytest.mark.usefixtures("engine")
def test_a_bad_archive_is_refused_in_dockers_words():
    with pytest.raises(ImageRefused, match="could not load the image") as refusal:
        Engine().images.load(io.BytesIO(b"no archive" * 200))
    assert refusal.value.explanation


@pytest.mark.usefixtures("engine")
def test_the_engine_knows_its_socket_and_its_machine():
    engine = Engine()
    assert stat.S_ISSOCK(os.stat(engine.socket_path).st_mode)
    assert (engine.shares_kernel, engine.own_socket()) == (True, engine.socket_path)


@pytest.mark.parametrize(
    ("components", "name"),
    [([{"Name": "Podman Engine"}, {"Name": "Conmon"}], "Podman 5.4"), ([{"Name": "Engine"}], "Docker 5.4")],
)
def test_an_engine_is_recorded_under_its_own_name(components, name):
    assert engine_name({"Version": "5.4", "Components": components}) == name


@pytest.mark.parametrize(
    ("entry", "error"),
    [
        ({"errorDetail": {"message": "no room"}}, "no room"),
        ({"error": "no room"}, "no room"),
        ({"errorDetail": {"code": 1}}, "it gave no reason"),
        ({"stream": "error"}, None),
    ],
)
def test_an_error_in_a_stream_is_found_under_either_key(entry, error):
    assert stream_error(entry) == error


def test_an_absent_docker_is_named_with_a_remedy(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
    with pytest.raises(HostError, match=r"Docker does not answer .* Start it"):
        Engine()
