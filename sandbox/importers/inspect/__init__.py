"""The logs of Inspect, as `.eval` or `.json`. Each sample is a scenario, and each of its epochs a trial.

`archive` takes an `.eval` apart, `log` goes through the samples, and `sample` reads one.
"""

from sandbox.importers.inspect.archive import documents_in, is_log
from sandbox.importers.inspect.log import trials

__all__ = ["REMEDY", "documents_in", "is_log", "trials"]

REMEDY = "Give an .eval or .json log that Inspect wrote with its samples, or a folder of them"
