"""The limits on an uploaded image's archive. docs/observer.md states each."""

LAYERS = 128
DOCUMENT_BYTES = 4 * 2**20
"""For each manifest or configuration in an archive."""
