"""Segmenting: each recording is heard in chunks by all the workers, and then cut by one."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.pvalue import TaggedOutput

from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.files import storage
from beam_pipeline.files.ahead import batched
from beam_pipeline.models import segments
from beam_pipeline.models.choice import ModelChoice
from beam_pipeline.models.cutting import MARGIN
from beam_pipeline.models.hearing import Heard, Sound
from beam_pipeline.models.recordings import CHUNK_SECONDS, FindVoice, HearLetters, Recording, Transcribe
from beam_pipeline.models.segments import KEPT, Limits, Stretch
from beam_pipeline.models.tasks import saved_result
from beam_pipeline.stages.base import Broadcast, Numbered, Spread, WorkspaceTask
from beam_pipeline.stages.inference import RunModel
from tpuprep.audio import BadAudio

_MEASURED = "measured"
_SEGMENTS_IN_A_TASK = 8


class SegmentRecordings(beam.PTransform):
    """`listener` finds speech or letters, and a `transcriber` follows it. `outcome_of` then has each recording's."""

    def __init__(
        self,
        recordings: Sequence[Recording],
        listener: ModelChoice,
        transcriber: ModelChoice | None,
        limits: Limits,
        workspace: Workspace,
    ) -> None:
        super().__init__()
        self._recordings, self._listener, self._transcriber = list(recordings), listener, transcriber
        self._limits, self._workspace = limits, workspace

    def expand(self, start: Any) -> beam.PCollection:
        workspace, aligns = self._workspace, self._listener.kind == "ctc"
        recordings = start | Broadcast(self._recordings, workspace.shared) | Numbered()
        chunks, measured = recordings | beam.ParDo(_Measure(workspace, aligns)).with_outputs(_MEASURED, main="chunks")
        heard = chunks | "ShareChunks" >> Spread() | "Listen" >> RunModel(self._listener, workspace)
        gathered = (measured, heard) | "WithHeard" >> beam.Flatten() | "ByRecording" >> beam.GroupByKey()
        spans = gathered | beam.ParDo(_Cut(workspace, self._limits, aligns, bool(self._transcriber)))
        if not self._transcriber:
            return spans
        said = spans | "ShareSegments" >> Spread() | "Transcribe" >> RunModel(self._transcriber, workspace)
        return said | "SaidByRecording" >> beam.GroupByKey() | beam.ParDo(_TakeTranscripts(workspace))


def outcome_of(number: int, workspace: Workspace) -> list[Stretch]:
    """The stretches of a recording, from its start to its end. It raises `BadAudio` for one that is rejected."""
    saved = saved_result(_outcome_path(number, workspace))
    if "reason" in saved:
        raise BadAudio(saved["reason"], saved["detail"])
    return [Stretch(*values) for values in saved["stretches"]]


def _outcome_path(number: int, workspace: Workspace) -> str:
    return f"{workspace.scratch}/outcomes/{number}"


class _OfRecording(WorkspaceTask):
    def save(self, number: int, **outcome: Any) -> None:
        storage.write(_outcome_path(number, self.workspace), json.dumps(outcome).encode())

    def results(self, number: int, paths: Iterable[str]) -> list[dict[str, Any]] | None:
        """None if some of the recording could not be read, which rejects it."""
        results = storage.each(saved_result, list(paths), storage.is_remote(self.workspace.output))
        for failure in sorted((result["reason"], result["detail"]) for result in results if "reason" in result):
            self.save(number, reason=failure[0], detail=failure[1])
            return None
        return results


class _Measure(_OfRecording):
    def __init__(self, workspace: Workspace, aligns: bool) -> None:
        super().__init__(workspace)
        self._task = HearLetters if aligns else FindVoice

    def run(self, numbered: tuple[int, Recording]) -> Iterator[Any]:
        number, recording = numbered
        try:
            seconds = math.floor(recording.seconds() * 1000) / 1000
        except (BadAudio, PermissionError) as error:
            self.save(number, reason=getattr(error, "reason", "unreadable"), detail=str(error))
            return
        yield TaggedOutput(_MEASURED, (number, (recording, seconds)))
        for chunk in range(math.ceil(seconds / CHUNK_SECONDS)):
            yield f"{number}/{chunk}", self._task(number, recording, chunk, seconds)


class _Cut(_OfRecording):
    def __init__(self, workspace: Workspace, limits: Limits, aligns: bool, transcribes: bool) -> None:
        super().__init__(workspace)
        self._limits, self._aligns, self._transcribes = limits, aligns, transcribes

    def run(self, group: tuple[int, Iterable[Any]]) -> Iterator[tuple[str, Transcribe]]:
        number, parts = group[0], list(group[1])
        recording, seconds = next(part for part in parts if not isinstance(part, str))
        if (results := self.results(number, (part for part in parts if isinstance(part, str)))) is None:
            return
        try:
            found = self._stretches(recording, seconds, sorted(results, key=lambda result: result["start"]))
        except BadAudio as error:
            self.save(number, reason=error.reason, detail=str(error))
            return
        self.save(number, stretches=list(segments.with_silences(found, seconds)))
        spans = [stretch[:2] for stretch in found if stretch.fate == KEPT and self._transcribes]
        for task, some in enumerate(batched(spans, _SEGMENTS_IN_A_TASK)):
            yield f"{number}/{task}", Transcribe(number, recording, some)

    def _stretches(self, recording: Recording, seconds: float, results: list[dict[str, Any]]) -> list[Stretch]:
        if self._aligns:
            sounds = [Sound(*values) for result in results for values in result["sounds"]]
            return segments.Alignment(recording, sounds, seconds).stretches(self._limits)
        from beam_pipeline.models.networks import voice

        odds = np.frombuffer(bytes.fromhex("".join(result["odds"] for result in results)), np.uint8) / np.float32(255)
        speech = voice.stretches(odds.tolist(), max(self._limits.most - 2 * MARGIN, self._limits.most / 2))
        return segments.of_voice(speech, odds, seconds, self._limits)


class _TakeTranscripts(_OfRecording):
    def run(self, group: tuple[int, Iterable[str]]) -> Iterator[int]:
        if (results := self.results(*group)) is not None:
            heard = {start: Heard(*values) for result in results for start, values in result["heard"]}
            stretches = outcome_of(group[0], self.workspace)
            said = [segments.with_transcript(s, heard[s.start]) if s.fate == KEPT else s for s in stretches]
            self.save(group[0], stretches=said)
        yield group[0]
