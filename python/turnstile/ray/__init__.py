"""Answers a dataset on many machines, with Ray Data. It needs the extra `ray`.

Each worker holds one engine. Ray schedules the rows, and gives those of a worker that dies to another.
"""

from ._files import run
from ._worker import Settings, generate

__all__ = ["Settings", "generate", "run"]
