"""The job that has made a dataset, for the commands that work on it without its corpus."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from beam_pipeline.files import storage
from beam_pipeline.jobs.batches import batches_of
from beam_pipeline.jobs.job import Job
from beam_pipeline.jobs.plan import plan
from beam_pipeline.jobs.resolved import resolve
from beam_pipeline.jobs.reuse import Change
from beam_pipeline.jobs.steps.base import GroupedStep, Step
from beam_pipeline.settings import JOBS, Settings
from beam_pipeline.settings.base import is_built_in
from beam_pipeline.settings.options import Scope
from beam_pipeline.settings.splits import parse_input
from tpuprep.errors import TpuprepError
from tpuprep.manifest import Manifest

_OF_READING = (Scope.DATA, Scope.READING, Scope.STORAGE)


def settings_of(directory: str, manifest: Manifest, **more: Any) -> Settings:
    """They name no code, so none is loaded."""
    batches = list(batches_of(manifest).values())
    values: dict[str, Any] = {"output": directory, "append": True, "languages": batches[0].get("languages")}
    values |= {"findings": any(batch.get("findings") for batch in batches) or None}
    return JOBS[manifest["job"]](**{name: value for name, value in values.items() if value} | more)


def reading_settings_of(directory: str, manifest: Manifest, batch: Mapping[str, Any], moved_to: str | None) -> Settings:
    """Those that read one batch's inputs as it did, but for any code of the user's."""
    kind = JOBS[manifest["job"]]
    if not batch["input"] or (batch["format"] and not is_built_in(batch["format"], kind.formats)):
        raise TpuprepError(
            f"The audio of {directory} came from code of your own, and lies in no file. "
            "Make the dataset with --store waveform, which keeps it."
        )
    names = (field.name for field in dataclasses.fields(kind) if field.metadata["option"].scope in _OF_READING)
    values = {name: batch[name] for name in names if name in batch and name not in ("row_fn", "reuse_transform")}
    values["input"] = [_moved(text, moved_to) if moved_to else text for text in values["input"]]
    return kind(**{name: value for name, value in values.items() if value is not None}, reuse_transform=directory)


def _moved(given: str, root: str) -> str:
    """An input that is gone lies below the root under its name, or is the root."""
    split, path = parse_input(given)
    places = (path, f"{root}/{storage.name_of(path)}")
    return f"{split}=" * bool(split) + next((p for p in places if storage.stat(p) or storage.is_folder(p)), root)


def job_of(settings: Settings, change: Change, scratch: str, copied: str | None = None) -> Job:
    """Its only steps are those that compare examples with each other, whose verdicts a change may alter."""
    resolved = resolve(settings)
    assert resolved.earlier is not None
    resolved = dataclasses.replace(resolved, earlier=dataclasses.replace(resolved.earlier, change=change))
    job = plan(resolved, scratch=scratch, copied=copied).job
    steps = tuple(step for step in job.steps if isinstance(step, GroupedStep) and step.compares_held)
    return dataclasses.replace(job, steps=steps)


def with_first_steps(job: Job, steps: Sequence[Step]) -> Job:
    return dataclasses.replace(job, steps=(*steps, *job.steps))
