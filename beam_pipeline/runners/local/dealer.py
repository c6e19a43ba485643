"""Beam's `FnApiRunner`, with each stage's bundles dealt to whichever of our workers is free."""

import collections
import contextlib
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any, Protocol

from apache_beam.portability import common_urns
from apache_beam.portability.api.org.apache.beam.model.fn_execution.v1.beam_fn_api_pb2 import (
    InstructionResponse,
    StateKey,
)
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from beam_pipeline.runners.local.harness import Bundle, Elements, SideInputs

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
        parts = ((transform, part) for transform, buffer in inputs.items() for part in buffer.partition(count))
        return [Bundle(stage, [(transform, piece) for piece in part]) for transform, part in parts if any(part)]

    def _run(self, bundles: list[Bundle]) -> Elements:
        """The outputs, in the bundles' order. After a failure no bundle starts, and the earliest one's is raised."""
        waiting = collections.deque(enumerate(bundles))
        results = [Future[Elements]() for _ in bundles]

        def work(worker: Worker) -> None:
            with contextlib.suppress(IndexError):
                while True:
                    number, bundle = waiting.popleft()
                    try:
                        results[number].set_result(worker.run(bundle, self._side_input))
                    except BaseException as error:
                        waiting.clear()
                        results[number].set_exception(error)

        try:
            for worker in self._workers[: len(bundles)]:
                threading.Thread(target=work, args=(worker,)).start()
            return [output for result in results for output in result.result()]
        finally:
            waiting.clear()

    def _side_input(self, key: bytes) -> bytes:
        return self._context.execution_context.state_servicer.get_raw(StateKey.FromString(key))[0]
