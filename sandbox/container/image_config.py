"""An image's settings, and keeping real keys out of them."""

from dataclasses import dataclass, field, replace

from sandbox.errors import InputError
from sandbox.scanning.known_keys import KnownKeys


@dataclass(frozen=True)
class ImageConfig:
    """What an image says about the containers that are made from it."""

    digest: str
    entrypoint: tuple[str, ...]
    cmd: tuple[str, ...]
    working_folder: str
    user: str
    has_health_check: bool
    name: str
    env: tuple[str, ...] = field(repr=False)
    """Each as NAME=VALUE."""
    known_keys: KnownKeys = field(default_factory=KnownKeys)
    """The real keys that must stay out of its containers, and of those beside them."""
    health_test: tuple[str, ...] = ()
    exposed_ports: tuple[str, ...] = ()
    """Each like 80/tcp."""
    volumes: tuple[str, ...] = ()

    def without(self, known: KnownKeys) -> "ImageConfig":
        """A copy with placeholders for the keys in its variables and command. Raises InputError if one remains."""

        def replaced(texts: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(known.replaced(text.encode()).decode() for text in texts)

        image = replace(
            self,
            env=replaced(self.env),
            entrypoint=replaced(self.entrypoint),
            cmd=replaced(self.cmd),
            known_keys=known,
        )
        for variable in image.env:
            image.refuse_any_key(variable.encode(), f"the variable {variable.partition('=')[0]}")
        image.refuse_any_key(" ".join((*image.entrypoint, *image.cmd)).encode(), "ENTRYPOINT or CMD")
        image.refuse_any_key(image.working_folder.encode(), "WORKDIR")
        return image

    def refuse_any_key(self, content: bytes, place: str) -> None:
        if key := self.known_keys.first_in(content):
            problem = (
                f"the image {self.name} holds {key.description} in {place}, where no placeholder can take "
                "its place. Build the image without it"
            )
            raise InputError(self.known_keys.kept_out_of(problem))
