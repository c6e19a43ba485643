"""A worker: Beam's own bundle processor, without the gRPC service that usually stands before it."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from apache_beam.portability.api.org.apache.beam.model.fn_execution.v1.beam_fn_api_pb2 import (
    ProcessBundleDescriptor,
    StateKey,
)
from apache_beam.runners.worker import data_plane
from apache_beam.runners.worker.bundle_processor import BundleProcessor
from apache_beam.runners.worker.sdk_worker import GlobalCachingStateHandler
from apache_beam.runners.worker.statecache import StateCache

# Encoded elements, each piece with the name of the transform that reads or wrote it.
Elements = list[tuple[str, bytes]]
# From a serialised `StateKey` to that side input's encoded elements.
SideInputs = Callable[[bytes], bytes]
_BUNDLE = "bundle"


class Bundle(NamedTuple):
    """`stage` is a serialised `ProcessBundleDescriptor`."""

    stage: bytes
    inputs: Elements


class Harness:
    """Runs one bundle at a time, and keeps the last one's stage ready for the next."""

    def __init__(self) -> None:
        self._stage = b""
        self._processor: Any = None
        self._channel = data_plane.InMemoryDataChannel()

    def run(self, bundle: Bundle, side_inputs: SideInputs) -> Elements:
        if bundle.stage != self._stage:
            self._set_up(bundle.stage, side_inputs)
        self._stage = b""  # A processor that fails is not used again.
        for transform, content in bundle.inputs:
            stream = self._channel.output_stream(_BUNDLE, transform)
            stream.write(content)
            stream.close()
        with self._processor.state_handler.process_instruction_id(_BUNDLE, []):
            deferred, needs_finalising = self._processor.process_bundle(_BUNDLE)
        if deferred or needs_finalising:
            raise NotImplementedError("A local worker can neither defer nor finalise a bundle.")
        self._processor.reset()
        self._stage = bundle.stage
        return [(output.transform_id, output.data) for output in self._channel.input_elements(_BUNDLE, None)]

    def close(self) -> None:
        if self._stage:
            self._processor.shutdown()
        self._stage = b""

    def _set_up(self, stage: bytes, side_inputs: SideInputs) -> None:
        self.close()
        self._channel = data_plane.InMemoryDataChannel()
        self._processor = BundleProcessor(
            frozenset(),
            ProcessBundleDescriptor.FromString(stage),
            GlobalCachingStateHandler(StateCache(0), _State(side_inputs)),
            data_plane.InMemoryDataChannelFactory(self._channel.inverse()),
        )
        # Nothing reads its timings, and each bundle would end by waiting out one of its naps of up to 200 ms.
        self._processor.state_sampler.run = lambda: None


class _State:
    """As much of Beam's `StateHandler` as side inputs need."""

    def __init__(self, side_inputs: SideInputs) -> None:
        self._side_inputs = functools.cache(side_inputs)

    def get_raw(self, key: StateKey, continuation: bytes | None = None) -> tuple[bytes, None]:
        return self._side_inputs(key.SerializeToString()), None

    @contextlib.contextmanager
    def process_instruction_id(self, _: str) -> Iterator[None]:
        yield
