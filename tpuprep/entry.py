"""What a listing says of a file, whether it is local or on gs://."""

from typing import NamedTuple


class Entry(NamedTuple):
    """A file. `version` changes when it is written again."""

    path: str
    size: int
    version: int
