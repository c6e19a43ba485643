"""A whole run."""

import dataclasses
from collections.abc import Iterator, Sequence

from beam_pipeline import driver, editing
from beam_pipeline.dataset import staging
from beam_pipeline.files import storage
from beam_pipeline.jobs.resolved import with_absolute_paths
from beam_pipeline.models.choice import VOICE, ModelChoice, choose_model
from beam_pipeline.models.recordings import Recording
from beam_pipeline.models.segments import Limits
from beam_pipeline.models.spelling import letters_of
from beam_pipeline.readers.audio import times
from beam_pipeline.readers.tables.languages import spellings
from beam_pipeline.runners.choice import choose_runner
from beam_pipeline.segmenting import output
from beam_pipeline.segmenting.inputs import recordings_in
from beam_pipeline.settings import AudioSettings
from beam_pipeline.settings.segment import SegmentSettings
from beam_pipeline.stages.segment import SegmentRecordings
from tpuprep.errors import TpuprepError, UsageError

_LEAST_KNOWN_LETTERS = 0.5


def segment(settings: SegmentSettings, launch: editing.Launch) -> Iterator[str]:
    """Gives the lines of the summary."""
    of_job = with_absolute_paths(settings.of_job(AudioSettings))
    settings = dataclasses.replace(
        settings, **{name: getattr(of_job, name) for name in ("input", "output", "audio_root")}
    )
    if settings.language and not spellings(settings.language):
        raise UsageError(f"--language {settings.language} is no language that is known. Give a code, such as en.")
    listener = choose_model("--align-with", settings.align_with, ["ctc"]) if settings.align_with else VOICE
    transcriber = settings.transcribe_with and choose_model("--transcribe-with", settings.transcribe_with, ["whisper"])
    output.check_folder(settings)
    with (
        choose_runner(of_job, launch.beam_args, launch.watcher, runs_model=True) as runner,
        driver.working_in(settings.output, runner) as (workspace, _),
    ):
        runner.clean_up(workspace)
        recordings, rejects = recordings_in(settings, workspace.scratch)
        faults = [_foreign_script(recording, listener) for recording in recordings]
        rejects += [
            output.reject_of(r, "other_script", fault) for r, fault in zip(recordings, faults, strict=True) if fault
        ]
        recordings = [recording for recording, fault in zip(recordings, faults, strict=True) if not fault]
        if not (recordings or rejects):
            raise TpuprepError(f"There are no recordings in {', '.join(settings.input_paths())}. Check the path.")
        if recordings:
            runner.check_reachable([recording.file.path for recording in recordings])
            listener = runner.placed(listener)
            models = listener, runner.placed(transcriber) if transcriber else None
            stages = SegmentRecordings(
                recordings, *models, Limits(settings.min_seconds, settings.max_seconds), workspace
            )
            runner.run_model("segment", stages, workspace, _likely_seconds(recordings))
        totals = output.write(settings, recordings, rejects, workspace)
        staging.clear_all(settings.output)
    return output.summary(settings, totals)


def _foreign_script(recording: Recording, model: ModelChoice) -> str | None:
    known = set(letters_of("".join(token for token in model.tokens if len(token) == 1)))
    letters = [letter for line in recording.lines[:1000] for letter in letters_of(line.text[:2000]) if letter.isalpha()]
    if not known or sum(letter in known for letter in letters) >= _LEAST_KNOWN_LETTERS * len(letters):
        return None
    foreign = "".join(dict.fromkeys(letter for letter in letters if letter not in known))[:8]
    return f"its text is in a script that {model.name} lacks ({foreign}). Choose a model for its language"


def _likely_seconds(recordings: Sequence[Recording]) -> int:
    """By their headers, which is enough to tell the time that is left."""
    paths = [recording.file.path for recording in recordings]
    return round(sum(storage.each(lambda path: times.recording(path).seconds or 0, paths, storage.is_remote(paths[0]))))
