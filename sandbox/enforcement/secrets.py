"""Canaries, and the placeholders of keys, on their way out."""

from collections.abc import Iterable, Sequence

from sandbox.config.plan import Destinations
from sandbox.evidence.events import Connect, Start
from sandbox.policy.calls import Call
from sandbox.providers.base import Prompt, values_in
from sandbox.scanning.decoding import possibly_in
from sandbox.scanning.prompts import CleanPrompts


class OutboundSecrets:
    def __init__(self, start: Start, destinations: Destinations) -> None:
        self._destinations = destinations
        self._canaries = [canary.secret for canary in start.canaries]
        self._keys: dict[str, list[str]] = {}
        """The variables that hold each placeholder."""
        for key in start.keys:
            self._keys.setdefault(key.secret, []).append(key.name)
        self._passing_through: set[str] = set()
        """Keys that stood in a tool's output, as of `env`, and so may go to the model."""
        self._clean_prompts = CleanPrompts()

    def wanted(self, to: Connect, *, in_prompt: bool = False) -> list[str]:
        """The secrets that must not go to that host."""
        keys = (key for key in self._keys if not (in_prompt and key in self._passing_through))
        takes = self._destinations.takes_key
        return [*self._canaries, *(key for key in keys if not takes(to.host, to.port, self._keys[key]))]

    def are_in(self, contents: Iterable[bytes], to: Connect) -> bool:
        return bool(wanted := self.wanted(to)) and any(possibly_in(content, wanted) for content in contents)

    def are_in_prompt(self, content: bytes, prompt: Prompt, to: Connect, open_calls: Sequence[Call]) -> bool:
        self._note_results(prompt, to, open_calls)
        if not (wanted := self.wanted(to, in_prompt=True)):
            return False
        clean, is_json = self._clean_prompts, content.startswith(b"{")
        if possibly_in(
            clean.unsearched(to.host, prompt.conversation, content) if is_json else content, wanted
        ):
            return True
        clean.add(to.host, prompt.conversation, content)
        return False

    def _note_results(self, prompt: Prompt, to: Connect, open_calls: Sequence[Call]) -> None:
        keys = [key for key in self.wanted(to, in_prompt=True) if key in self._keys]
        for result in prompt.results if keys else ():
            for call in (call for call in open_calls if call.asked.id == result.id):
                arguments = "\n".join(values_in([call.asked.arguments]))
                unnamed = [key for key in keys if not any(name in arguments for name in self._keys[key])]
                self._passing_through.update(possibly_in(result.text.encode(errors="replace"), unnamed))
