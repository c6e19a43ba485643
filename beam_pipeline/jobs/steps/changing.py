"""Where `--append` and `--update` add their steps to a job's list."""

from collections.abc import Sequence

from beam_pipeline.jobs.identity import Identity
from beam_pipeline.jobs.steps.base import Step
from beam_pipeline.jobs.steps.clips import FitClipsToLength, LocateClips
from beam_pipeline.jobs.steps.content import NoteContent
from beam_pipeline.jobs.steps.digests import DigestFiles
from beam_pipeline.jobs.steps.recall import RecallInputs, RecallMeasures
from beam_pipeline.jobs.steps.settle import FreeIds, MatchRecords


def with_change(steps: Sequence[Step], identity: Identity, updates: bool, batch: int) -> tuple[Step, ...]:
    """An append passes over the inputs that it knows. An update takes them through every step, as a new dataset would,
    with what the catalog has measured in place of their audio, and keeps each record that would come out the same.
    """
    cuts_windows, changed = any(isinstance(step, FitClipsToLength) for step in steps), list[Step]()
    for step in steps:
        changed.append(step)
        if isinstance(step, NoteContent):
            changed += [DigestFiles(identity, clip, updates) for clip in identity.clips]
            changed.append(RecallInputs(identity, updates, cuts_windows))
        elif updates and isinstance(step, LocateClips | FitClipsToLength):
            changed.append(RecallMeasures())
    if updates or cuts_windows:
        changed.append(MatchRecords(identity, updates))
    return (*changed, FreeIds(identity, batch))
