"""An observer's log, in memory."""


class Nodes:
    def __init__(self):
        self._digests = {}

    def get(self, level, index):
        return self._digests[level, index]

    def put(self, level, index, digest):
        assert (level, index) not in self._digests
        self._digests[level, index] = digest
