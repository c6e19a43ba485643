"""A shuffle of rows whose cost grows in step with the corpus.

If each table were cut into a piece for each group, twice the rows would make four times the pieces. So a table is cut
into at most `FAN_OUT` pieces, each for a range of groups, and relays join those and cut them again.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa

from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.jobs.job import Job
from beam_pipeline.rows import spill
from beam_pipeline.rows.hashing import mixed
from beam_pipeline.rows.spill import SpilledRows
from beam_pipeline.rows.table import Rows
from beam_pipeline.stages.base import WorkspaceTask

FAN_OUT = 128
RELAYS = 2  # Enough for two million groups. With more, the first cut makes more pieces.
RELAYED_BYTES = 64 << 20  # A relay holds about this much at once.
_LEAST_GROUPS = 8
_GROUP = "shuffle group"  # A column, while rows are on their way.

Keyed = tuple[str, SpilledRows]


class Route(NamedTuple):
    """Where a piece goes: to the `width` groups from `first` on, of one kind. A width of 1 is the end of its way.

    Such a range has too many rows for one worker, so `lanes` workers share it, and this piece goes to `lane`.
    """

    kind: str
    first: int
    width: int = 1
    lanes: int = 1
    lane: int = 0

    @property
    def key(self) -> str:
        return "/".join(map(str, self))

    @classmethod
    def of(cls, key: str) -> "Route":
        kind, *numbers = key.rsplit("/", 4)
        return cls(kind, *map(int, numbers))


class Regroup(beam.PTransform):
    """Takes what `cut` gives, and gives each group's key with all its pieces."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace

    def expand(self, pieces: beam.PCollection) -> beam.PCollection:
        for number in range(1, RELAYS + 1):
            pieces = pieces | f"Relay{number}" >> (beam.GroupByKey() | beam.ParDo(_Relay(self._workspace)))
        return pieces | beam.GroupByKey()


def first_width(groups: int) -> int:
    """How many groups each piece of the first cut is for."""
    return next((FAN_OUT**relays for relays in range(RELAYS) if groups <= FAN_OUT ** (relays + 1)), FAN_OUT**RELAYS)


def cut(
    rows: Rows, numbers: np.ndarray, groups: int, lanes: int, workspace: Workspace, kind: str = ""
) -> Iterator[Keyed]:
    """Sends each row to the group of its number. `lanes` is how many workers it takes to relay the whole corpus."""
    width, numbers = first_width(groups), numbers.astype(np.uint64)
    lanes = math.ceil(lanes * width / max(groups, 1))
    # A lane follows from the rows alone, so that a repeated attempt sends them where the first one did.
    lane = int(mixed(numbers + np.uint64(1)).sum()) % lanes if width > 1 else 0
    return _pieces(rows.append_column(_GROUP, pa.array(numbers)), Route(kind, 0, width, lanes, lane), workspace)


def in_groups(rows: Rows, keys: np.ndarray, job: Job, total: int, workspace: Workspace) -> Iterator[Keyed]:
    """`cut`, so that the rows with the same hash in `keys` meet, in groups of the job's size. There are `total`."""
    groups = max(math.ceil(total / job.rows_in_a_group), min(_LEAST_GROUPS, total // 32 + 1))
    return cut(rows, keys % np.uint64(groups), groups, total // job.rows_in_memory + 1, workspace)


def _pieces(rows: Rows, route: Route, workspace: Workspace) -> Iterator[Keyed]:
    """Cuts rows into ranges of the route's width."""
    ranges = rows[_GROUP].to_numpy() // np.uint64(route.width)
    if route.width == 1:
        rows, route = rows.drop_columns(_GROUP), Route(route.kind, 0)
    for number, piece in workspace.scatter(rows, ranges):
        yield route._replace(first=number * route.width).key, piece


class _Relay(WorkspaceTask):
    def run(self, group: tuple[str, Iterable[SpilledRows]]) -> Iterator[Any]:
        key, pieces = group
        route = Route.of(key)
        if route.width == 1:
            yield from ((key, piece) for piece in pieces)
            return
        lanes = math.ceil(route.lanes / FAN_OUT)
        onward = route._replace(width=route.width // FAN_OUT, lanes=lanes, lane=route.lane % lanes)
        for some in _batches(pieces):
            yield from _pieces(spill.load(some), onward, self.workspace)


def _batches(pieces: Iterable[SpilledRows]) -> Iterator[list[SpilledRows]]:
    some, size = [], 0
    for piece in pieces:
        some.append(piece)
        if (size := size + piece.length) >= RELAYED_BYTES:
            yield some
            some, size = [], 0
    if some:
        yield some
