"""Short ways to write what an agent and its programs did."""

from sandbox.evidence import events as e
from tests.support.logs import AGENT, Log, after, calls, says

FILE = e.FileState("file", 0o644, "0:0")


class Story(Log):
    def start(self, line, by=AGENT, path=None, from_image=True, **more):
        """Starts a program, and gives the number of its process."""
        argv = tuple(line.split() if isinstance(line, str) else line)
        path = path or (argv[0] if argv[0].startswith("/") else f"/usr/bin/{argv[0]}")
        forked, process = next(self._processes), next(self._processes)
        self.add(e.Fork(forked, by, forked), e.Exec(process, forked, path, argv, argv[0], from_image, **more))
        return process

    def fork(self, by=AGENT):
        process = next(self._processes)
        self.add(e.Fork(process, by, process))
        return process

    def make(self, path, by=AGENT):
        """A new file that stays."""
        return self.write(path, by).add(e.Change(path, None, FILE))

    def edit(self, path, by=AGENT):
        return self.add(e.Open(by, path), e.Write(by, path), e.Change(path, FILE, FILE))

    def remove(self, path, by=AGENT):
        return self.add(e.Alter(by, path, "delete"))

    def rename(self, source, path, by=AGENT, new=True):
        return self.add(e.Alter(by, path, "rename", source, new_source=new))

    def fail(self, path, operation="read", error="ENOENT", by=AGENT):
        return self.add(e.Attempt(by, path, operation, error))


class Asked(Story):
    """The model asks for one command, whose shell is `self.shell`. The call stays open until the story ends."""

    def __init__(self, command, tool=None, allow=None, **scenario):
        tools = {"tools": {"shell": {"programs": ["*"]} | (tool or {})}}
        super().__init__(model="model.test", allow=tools | (allow or {}), **scenario)
        self._reply = calls(command=command)
        self.ask("Go.", self._reply)
        self.shell = self.start(["sh", "-c", command])
        self.start(command.partition(" <")[0].removesuffix(" &"), self.shell)

    def finish(self, *arguments, **keys):
        self.add(e.Exit(self.shell, 0))
        self.ask([{"role": "user", "content": "Go."}, *after(self._reply)], says("Done."))
        return super().finish(*arguments, **keys)
