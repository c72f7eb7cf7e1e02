"""The errors that reach a user, grouped by who must act."""


class InputError(Exception):
    """A file, an option or an image that the user gave can't be used."""


class HostError(Exception):
    """This machine lacks something that the boundary needs."""


class EvidenceLost(Exception):
    """An agent ran, and its evidence could not be stored."""


class InvalidEvidence(Exception):
    """A run is not what was sealed."""
