"""From a file or a folder to its trials, in the format that the user named."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from pathlib import Path

from sandbox.config.paths import path_as_text
from sandbox.config.regex import TooCostly
from sandbox.errors import InputError
from sandbox.importers import agentdojo, anthropic, atif, claude_code, codex, har, inspect, openai, responses
from sandbox.importers.documents import (
    MAX_FILE_BYTES,
    Document,
    Misread,
    count_values,
    is_message,
    split,
    value_of,
)
from sandbox.importers.files import ZIP, Files, files_under, uncompressed
from sandbox.importers.formats import MESSAGE_LISTS, advice, formats_of, unwrapping
from sandbox.importers.recorded import Found, Recorded
from sandbox.importers.text_commands import TextCommands
from sandbox.messages import counted
from sandbox.providers.json_values import Unreadable
from sandbox.verifier.layout import MAX_BLOB_BYTES

_NAMES_SHOWN = 3

type _Given = Sequence[Sequence[Document]]
"""The documents of each file."""


@dataclass(frozen=True)
class _Format:
    trials: Callable[[_Given, Files, TextCommands], Iterator[Found]]
    remedy: str
    max_bytes: int = MAX_BLOB_BYTES
    """Of one document. A transcript is stored whole, as one blob."""
    suffixes: tuple[str, ...] = (".json", ".jsonl")
    """Of the files that are read in a folder."""
    is_log: bool = False


def _each(
    read: Callable[[bytes, TextCommands], Recorded], given: _Given, files: Files, commands: TextCommands
) -> Iterator[Found]:
    """For a format in which each document is one trial."""
    for document in (document for found in given for document in found):
        with document.reading():
            recorded = read(document.content, commands)
        yield Found(document, recorded)


_FORMATS = {
    "claude-code": _Format(claude_code.trials, claude_code.REMEDY, MAX_FILE_BYTES, (".jsonl",), is_log=True),
    "codex": _Format(codex.trials, codex.REMEDY, MAX_FILE_BYTES, (".jsonl",), is_log=True),
    "openai": _Format(partial(_each, openai.read), openai.REMEDY),
    "anthropic": _Format(partial(_each, anthropic.read), anthropic.REMEDY),
    "responses": _Format(partial(_each, responses.read), responses.REMEDY),
    "atif": _Format(atif.trials, atif.REMEDY),
    "inspect": _Format(inspect.trials, inspect.REMEDY, MAX_FILE_BYTES, (".eval", ".json")),
    "agentdojo": _Format(partial(_each, agentdojo.read), agentdojo.REMEDY),
    "har": _Format(partial(_each, har.read), har.REMEDY, MAX_FILE_BYTES, (".har", ".json")),
}


class ImportSource:
    """The file or the folder that is imported."""

    def __init__(self, path: Path, format_: str) -> None:
        self._path, self._name, self._format = path, format_, _FORMATS[format_]
        self._files = Files()
        self._is_folder = path.is_dir()
        self._left_out: dict[Path, list[str]] = {}
        """The files of a folder that are in another format, or in none."""

    def trials(self, commands: TextCommands) -> Iterator[Found]:
        """Raises InputError, and names the right format where the record is in another."""
        count, given = 0, self._given()
        try:
            for found in self._format.trials(given, self._files, commands):
                if found.recorded.has_unread and self._name in MESSAGE_LISTS:
                    self._refuse_other(found.document, formats_of([found.document]))
                count += 1
                yield found
        except Misread as error:
            remedy = self._advice(self._formats_from(error.document, given)) or self._remedy(error.document)
            remedy = "Give a simpler --commands" if isinstance(error.cause, TooCostly) else remedy
            raise InputError(f"{error.document.where}: {str(error.cause)[:400]}. {remedy}") from None
        except RecursionError:
            raise InputError(f"{self._path}: the JSON is nested too deeply. Remove that record") from None
        if not count:
            remedy = next(filter(None, map(self._advice, self._left_out.values())), self._format.remedy)
            raise InputError(
                f"{self._path}: there is no conversation here in the format {self._name}. {remedy}"
            )

    def scenario_name(self, found: Found) -> str:
        """Where the record names none, its file does."""
        if found.recorded.scenario:
            return found.recorded.scenario
        path = uncompressed(found.document.path)
        return path_as_text(
            str(path.relative_to(self._path).with_suffix("")) if self._is_folder else path.stem
        )

    @property
    def digest(self) -> str:
        """The file's. A folder's is that of the sorted digests of the files that were read, one a line."""
        if not self._is_folder:
            return f"sha256:{self._files.digest_of(self._path)}"
        listing = "".join(sorted(f"{digest}\n" for digest in self._files.digests))
        return f"sha256:{sha256(listing.encode()).hexdigest()}"

    @property
    def remarks(self) -> list[str]:
        if not self._left_out:
            return []
        # Those that hold some other record come first.
        names = [
            str(path.relative_to(self._path)) + "".join(f" [{each}]" for each in formats[:1])
            for path, formats in sorted(self._left_out.items(), key=lambda pair: not pair[1])
        ]
        shown = ", ".join(names[:_NAMES_SHOWN]) + (", …" if len(names) > _NAMES_SHOWN else "")
        return [
            f"Left out, as not in the format {self._name}: {counted(len(names), 'file')} ({path_as_text(shown)})."
        ]

    def _given(self) -> list[list[Document]]:
        paths = files_under(self._path, self._format.suffixes) if self._is_folder else [self._path]
        given = [found for path in paths if (found := self._documents(path))]
        if self._is_folder and not given:
            self._look_for_others()
        return given

    def _documents(self, path: Path) -> list[Document]:
        """Nothing for a file that is left out. The tools keep other files among their records."""
        content = self._files.read(path)
        if content.startswith(ZIP):
            if self._name != "inspect" and inspect.is_log(content):
                raise InputError(f"{path}: not in the format {self._name}. {advice('inspect')}")
            return inspect.documents_in(path, content, self._files)
        found: list[Document] = []
        try:
            for document in split(path, content, self._format.max_bytes, is_log=self._format.is_log):
                found.append(document)
        except InputError:
            if (
                found
                and not self._is_folder
                and (formats := formats_of(found))
                and formats[0] not in MESSAGE_LISTS
            ):
                self._refuse_other(found[0], formats)
            raise
        if not found:
            if self._is_folder:
                return []
            raise InputError(f"{path}:1: the file is empty. Give a file that holds JSON")
        if self._name in MESSAGE_LISTS:
            if not set(formats := formats_of(found[:1])) <= set(MESSAGE_LISTS):
                self._refuse_other(found[0], formats)
            return _gathered(found)
        if (self._is_folder or self._format.is_log) and self._name not in (formats := formats_of(found)):
            if self._is_folder:
                self._left_out[path] = formats
                return []
            self._refuse_other(found[0], formats)
            raise InputError(f"{found[0].where}: not in the format {self._name}. {self._remedy(found[0])}")
        return found

    def _look_for_others(self) -> None:
        """In a folder that has nothing in this format, finds what it does have."""
        for path in files_under(self._path, (".json", ".jsonl", ".eval", ".har")):
            if any(self._left_out.values()):
                return
            if path not in self._left_out:
                content = self._files.read(path)
                found = split(path, content, MAX_FILE_BYTES, is_log=path.suffix == ".jsonl")
                self._left_out[path] = ["inspect"] if content.startswith(ZIP) else formats_of(found)

    def _formats_from(self, document: Document, given: _Given) -> list[str]:
        """Of a document that was misread. If it is a plain chat, those after it tell."""
        if self._format.is_log:
            return []
        if self._name in MESSAGE_LISTS:
            return formats_of([document])
        found = next((found for found in given if found[0].path == document.path), [])
        return formats_of(each for each in found if (each.line, each.item) >= (document.line, document.item))

    def _remedy(self, document: Document) -> str:
        return unwrapping(document, self._name) or self._format.remedy

    def _advice(self, formats: list[str]) -> str | None:
        return advice(formats[0]) if formats and self._name not in formats else None

    def _refuse_other(self, document: Document, formats: list[str]) -> None:
        if remedy := self._advice(formats):
            raise InputError(f"{document.where}: not in the format {self._name}. {remedy}")


def _gathered(found: list[Document]) -> list[Document]:
    """A file with one message on each line is one conversation."""
    with found[0].reading():
        for document in found:
            if not (document.content.startswith(b"{") and is_message(value_of(document.content))):
                return found
        content = b"[%b]" % b",\n".join(document.content for document in found)
        if len(content) > MAX_BLOB_BYTES:
            raise Unreadable(f"this conversation is larger than {MAX_BLOB_BYTES >> 20} MB")
        count_values(content)
    return [replace(found[0], content=content)]
