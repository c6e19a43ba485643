"""How a function becomes a step, and how its errors find their way back to the user."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam

from beam_pipeline.rows import Tally
from beam_pipeline.storage import explained
from tpuprep.errors import TpuprepError

_MARKED = re.compile(r'tpuprep stopped: ("(?:[^"\\]|\\.)*")')


def step(label: str, function: Callable[..., Iterable[Any]], *arguments: Any) -> beam.PTransform:
    """`function(element, *arguments)` yields the outputs. An argument may be a side input."""
    return label >> beam.FlatMap(_guarded, function, *arguments)


def _guarded(element, function, *arguments):  # type: ignore[no-untyped-def]  # Beam would take hints for types.
    try:
        yield from function(element, *arguments)
    except TpuprepError as error:
        # Runners pass an exception on as text, inside text of their own.
        raise RuntimeError(f"tpuprep stopped: {json.dumps(str(error))}") from error
    except OSError as error:
        if error.errno is None:
            raise
        raise RuntimeError(f"tpuprep stopped: {json.dumps(explained(error))}") from error


def message_in(failure: str) -> str | None:
    """The user's error in a runner's account of a failure, if that is what it was."""
    match = _MARKED.search(failure)
    return json.loads(match[1]) if match else None


def start(pipeline: Any, label: str) -> beam.PCollection:
    return pipeline | label >> beam.Impulse()


def shared(pipeline: Any, label: str, value: Any) -> Any:
    """A large argument of many steps, as a side input. Beam would otherwise compress a copy for each of them."""
    return beam.pvalue.AsSingleton(start(pipeline, label) | step(f"{label}/Value", _constant, value))


def _constant(_: bytes, value: Any) -> Iterator[Any]:
    yield value


def spread(keyed: beam.PCollection, label: str) -> beam.PCollection:
    """The values of (key, value) pairs, shared out among the workers."""
    return keyed | label >> beam.GroupByKey() | step(f"{label}/Values", _values)


def _values(group: tuple[Any, Iterable[Any]]) -> Iterator[Any]:
    yield from group[1]


def summed(tallies: Iterable[Tally]) -> Tally:
    total = Tally()
    for tally in tallies:
        total.update(tally)
    return total
