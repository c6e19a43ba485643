"""Running a model over tasks, with Beam's `RunInference`. A task that an earlier run has finished is not run again."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.ml.inference.base import ModelHandler, RunInference
from apache_beam.pvalue import TaggedOutput

from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.files import storage
from beam_pipeline.models.choice import ModelChoice
from beam_pipeline.models.tasks import ModelTask, name_for
from beam_pipeline.stages.base import Task, marked
from tpuprep.audio import BadAudio
from tpuprep.errors import TpuprepError

_DONE = "done"
Call = tuple[ModelTask, tuple[Any, ...]]


class RunModel(beam.PTransform):
    """Takes tasks. For each, it gives its group and the file that has its result."""

    def __init__(self, model: ModelChoice, workspace: Workspace) -> None:
        super().__init__()
        self._model, self._workspace = model, workspace

    def expand(self, tasks: beam.PCollection) -> beam.PCollection:
        calls, done = tasks | "Load" >> beam.ParDo(_Load(self._model, self._workspace)).with_outputs(
            _DONE, main="calls"
        )
        saved = calls | RunInference(_Handler(self._model)) | "Save" >> beam.ParDo(_Save(self._model, self._workspace))
        return (saved, done) | beam.Flatten()


class _Handler(ModelHandler):
    """A task is a batch already, which the model divides by length."""

    def __init__(self, model: ModelChoice) -> None:
        super().__init__(min_batch_size=1, max_batch_size=1, large_model=model.is_shared)
        self._model = model

    def load_model(self) -> Any:
        from beam_pipeline.models import networks

        try:
            return networks.load(self._model)
        except TpuprepError as error:
            raise marked(error) from None

    def run_inference(self, batch: Sequence[Call], model: Any, inference_args: Any = None) -> list[Any]:
        try:
            return [(task, getattr(model, task.method)(*arguments)) for task, arguments in batch]
        except TpuprepError as error:
            raise marked(error) from None

    def get_num_bytes(self, batch: Sequence[Call]) -> int:
        """Beam would pickle the audio to learn this."""
        return 0


class _OfResults(Task):
    def __init__(self, model: ModelChoice, workspace: Workspace) -> None:
        self._digest, self.workspace = model.digest, workspace

    def path_of(self, task: ModelTask) -> str:
        return f"{self.workspace.results}/{name_for(self._digest, task.name)}"

    def saved(self, task: ModelTask, result: dict[str, Any]) -> tuple[int, str]:
        path = self.workspace.new_file("results") if "reason" in result else self.path_of(task)
        storage.write(path, json.dumps(result).encode())
        self.workspace.report(task.stage, task.amount)
        return task.group, path


class _Load(_OfResults):
    def run(self, task: ModelTask) -> Iterator[Call | TaggedOutput]:
        if storage.stat(self.path_of(task)):
            self.workspace.report(f"resumed {task.stage}", task.amount)
            yield TaggedOutput(_DONE, (task.group, self.path_of(task)))
            return
        try:
            arguments = task.arguments()
        except BadAudio as error:
            yield TaggedOutput(_DONE, self.saved(task, {"reason": error.reason, "detail": str(error)}))
        else:
            yield task, arguments


class _Save(_OfResults):
    def run(self, answered: tuple[ModelTask, Any]) -> Iterator[tuple[int, str]]:
        yield self.saved(answered[0], answered[0].result(answered[1]))
