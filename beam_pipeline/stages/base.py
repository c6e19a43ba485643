"""What the stages are built from, and how a user's error finds its way back from a worker."""

import functools
import json
import operator
import pickle
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam

import tpuprep
from beam_pipeline.dataset import progress
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.files import storage
from tpuprep.errors import TpuprepError

COUNTS = "counts"  # The tag of a step's second output.
_MARKED = re.compile(r'tpuprep stopped: (\[(?:"(?:[^"\\]|\\.)*"(?:, )?)+\])')


class Task(beam.DoFn):
    """A `DoFn` whose work is in `run`, where Beam does not take its annotations for type hints.

    A mistake of the user's leaves it as a `TpuprepError`.
    """

    run: Callable[..., Iterable[Any]]  # From an element and the side inputs to the outputs.

    def infer_output_type(self, input_type: Any) -> Any:
        """Beam would come to the same answer, but by reading the bytecode of `process` again for every step."""
        return beam.typehints.Any

    def process(self, element, *side_inputs):  # type: ignore[no-untyped-def]
        try:
            yield from self.run(element, *side_inputs)
        except TpuprepError as error:
            raise marked(error) from None
        except OSError as error:
            if error.errno is None:
                raise
            raise marked(TpuprepError(storage.explained(error))) from error

    def finish_bundle(self) -> None:
        progress.flush()


class WorkspaceTask(Task):
    """A step that has files of its own."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace


def marked(error: TpuprepError) -> TpuprepError:
    """Other runners pass an exception on only as the text of its traceback, which a note becomes part of."""
    error.add_note(f"tpuprep stopped: {json.dumps([str(line) for line in error.args])}")
    return error


def error_in(failure: str) -> TpuprepError | None:
    """The user's error in a runner's account of a failure, if that is what it was."""
    match = _MARKED.search(failure)
    return TpuprepError(*json.loads(match[1])) if match else None


class Broadcast(beam.PTransform):
    """A large value as one element, for a side input of many steps. Beam would otherwise compress a copy for each.

    Even one copy takes seconds if it holds a pretrained tokeniser, so it goes through the `shared` folder, if any.
    """

    def __init__(self, value: Any, shared: str | None = None) -> None:
        super().__init__()
        self._value, self._shared = value, shared

    def expand(self, start: Any) -> beam.PCollection:
        if not self._shared:
            return start | beam.Impulse() | beam.ParDo(_Emit(self._value))
        storage.write(path := f"{self._shared}/{uuid.uuid4().hex}", pickle.dumps(self._value))
        return start | beam.Impulse() | beam.ParDo(_Load(path))


class _Load(Task):
    def __init__(self, path: str) -> None:
        self._path = path

    def run(self, _: bytes) -> Iterator[Any]:
        yield pickle.loads(storage.read(self._path))


class _Emit(Task):
    def __init__(self, value: Any) -> None:
        self._value, self._version = value, tpuprep.__version__

    def run(self, _: bytes) -> Iterator[Any]:
        if self._version != tpuprep.__version__:  # An image, or a pool of workers, has a copy of its own.
            raise TpuprepError(
                f"The workers have tpuprep {tpuprep.__version__}, and the launcher has {self._version}. "
                "Install the same version on both."
            )
        yield self._value


class Spread(beam.PTransform):
    """The values of (key, value) pairs, shared out among the workers."""

    def expand(self, keyed: beam.PCollection) -> beam.PCollection:
        return keyed | beam.GroupByKey() | beam.Values() | beam.FlatMap()


class Numbered(beam.PTransform):
    """Takes a list as one element, and shares out its items, each with its number."""

    def expand(self, lists: beam.PCollection) -> beam.PCollection:
        return lists | beam.ParDo(_Number()) | Spread()


class _Number(Task):
    def run(self, items: list[Any]) -> Iterator[tuple[int, tuple[int, Any]]]:
        yield from enumerate(enumerate(items))


class Sum(beam.CombineFn):
    """Adds up counts, numbers or lists. The sum of none is what `empty` gives."""

    def __init__(self, empty: Callable[[], Any] = lambda: None) -> None:
        self._empty = empty

    def create_accumulator(self) -> Any:
        return self._empty()

    def add_input(self, total: Any, value: Any) -> Any:
        if total is None or value is None:
            return value if total is None else total
        return operator.iadd(total, value)

    def merge_accumulators(self, totals: Any) -> Any:
        return functools.reduce(self.add_input, totals, self._empty())

    def extract_output(self, total: Any) -> Any:
        return total
