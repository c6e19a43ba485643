"""Beam's `FnApiRunner`, with each stage's bundles dealt to whichever of our workers is free."""

import concurrent.futures
import queue
import threading
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from apache_beam.portability import common_urns
from apache_beam.portability.api.org.apache.beam.model.fn_execution.v1.beam_fn_api_pb2 import (
    InstructionResponse,
    StateKey,
)
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from beam_pipeline.runners.harness import Bundle, Elements, SideInputs

_BUNDLES_FOR_A_WORKER = 16


class Worker(Protocol):
    def run(self, bundle: Bundle, side_inputs: SideInputs) -> Elements: ...

    def close(self) -> None: ...


class Dealer(FnApiRunner):
    """For pipelines without state or timers. A stage with one bundle goes to the first worker."""

    def __init__(self, workers: Sequence[Worker]) -> None:
        super().__init__()
        self._workers = workers

    def _get_bundle_manager(self, bundle_context_manager: Any) -> Any:
        return _Stage(bundle_context_manager, self._workers)


class _Stage:
    """In the place of Beam's `ParallelBundleManager`, which gives each worker a fixed share, even an empty one."""

    def __init__(self, context: Any, workers: Sequence[Worker]) -> None:
        self._context, self._workers = context, workers

    def process_bundle(
        self,
        inputs: Mapping[str, Any],
        outputs: Mapping[str, bytes],
        fired_timers: Any,
        timers: Any,
        dry_run: bool = False,
    ) -> tuple[InstructionResponse, list[Any]]:
        if self._context.stage.is_stateful():
            raise NotImplementedError("A local worker keeps no state and no timers.")
        for transform, content in self._run(self._bundles(inputs)):
            if not dry_run:
                self._context.get_buffer(outputs[transform], transform).append(content)
        return InstructionResponse(), []

    def _bundles(self, inputs: Mapping[str, Any]) -> list[Bundle]:
        descriptor = self._context.process_bundle_descriptor
        precombine = common_urns.combine_components.COMBINE_PER_KEY_PRECOMBINE.urn
        combines = any(transform.spec.urn == precombine for transform in descriptor.transforms.values())
        # Small bundles let the workers end together, but each bundle of a combiner sends its own counts on.
        count = len(self._workers) * (1 if combines or len(self._workers) == 1 else _BUNDLES_FOR_A_WORKER)
        stage = descriptor.SerializeToString()
        parts: list[Elements] = [[] for _ in range(count)]
        for transform, buffer in inputs.items():
            for part, pieces in zip(parts, buffer.partition(count), strict=True):
                part += [(transform, piece) for piece in pieces if piece]
        parts = [part for part in parts if part]
        return [Bundle(stage, part, len(parts) == 1) for part in parts]

    def _run(self, bundles: list[Bundle]) -> Elements:
        state = self._context.execution_context.state_servicer
        free, failed = queue.LifoQueue[Worker](), threading.Event()
        for worker in reversed(self._workers):
            free.put(worker)

        def side_input(key: bytes) -> bytes:
            return state.get_raw(StateKey.FromString(key))[0]

        def run(bundle: Bundle) -> Elements:
            worker = free.get()
            try:
                return [] if failed.is_set() else worker.run(bundle, side_input)
            except BaseException:
                failed.set()
                raise
            finally:
                free.put(worker)

        threads = concurrent.futures.ThreadPoolExecutor(len(self._workers))
        try:
            return [output for outputs in threads.map(run, bundles) for output in outputs]
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
