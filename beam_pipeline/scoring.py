"""`tpuprep score`: the catalog is indexed, a model scores its rows, and they are committed like any other change."""

import dataclasses
from typing import Any

from beam_pipeline import driver, editing
from beam_pipeline.dataset import staging
from beam_pipeline.dataset.build import Build
from beam_pipeline.dataset.survey import Survey
from beam_pipeline.files.manifests import require_manifest
from beam_pipeline.jobs.steps.neighbours import GatherNeighbours
from beam_pipeline.models import clips
from beam_pipeline.models.choice import Kind, ModelChoice, choose_model
from beam_pipeline.models.scoring import Scoring
from beam_pipeline.rows import spill
from beam_pipeline.stages.score import ScoreTables, scored_tables
from tpuprep.errors import TpuprepError, UsageError
from tpuprep.manifest import Manifest

USUAL_MODELS = {"asr": "openai/whisper-small", "translation": "sentence-transformers/LaBSE"}
_KINDS: dict[str, tuple[Kind, ...]] = {"asr": ("whisper", "ctc"), "translation": ("encoder",)}
_CLIPS_TRIED = 8


def score(
    directory: str, name: str | None, language: str | None, audio_root: str | None, launch: editing.Launch
) -> Manifest | None:
    """Gives the manifest of the dataset, if that has changed."""
    model = _model_for(require_manifest(directory), name, bool(language or audio_root))
    with editing.opened(directory, directory, "score", launch) as (job, workspace, runner, _):
        assert job.earlier is not None
        dataset, old, earlier = job.earlier, job.earlier.manifest, job.earlier.manifest.get("scores", {})
        language = language or earlier.get("language") or old["settings"].get("language") or ""
        keeps_scores = (earlier.get("digest"), earlier.get("language")) == (model.digest, language)
        audio = clips.CatalogClips(directory, old, audio_root, workspace.scratch) if job.clips else None
        how = Scoring(audio, language, old["settings"].get("task") or "transcribe", keeps_scores)

        readers, finding = editing.ways_to_audio(job, workspace, runner, audio_root)
        job = dataclasses.replace(job, steps=(*finding, *job.steps, GatherNeighbours()))
        survey = driver.index(job, readers, workspace, runner)
        if not (wanted := _count_wanted(survey, how)):
            staging.clear_all(directory)
            launch.watcher.say(f"Nothing has changed: {model.name} has scored every example already.")
            return None
        stages = ScoreTables(survey.held, runner.placed(model), how, workspace)
        runner.run_model("score", stages, workspace, wanted)
        tables, languages = scored_tables(workspace)

        scores: dict[str, Any] = {"model": model.name, "digest": model.digest, "language": language}
        scores |= {"runs": earlier.get("runs", 0) + 1, "appends": len(old.get("appends", ())), "languages": languages}
        scores["without_audio"] = survey.held_counts.examples.total() - sum(of["examples"] for of in languages.values())
        job = dataclasses.replace(job, earlier=dataclasses.replace(dataset, manifest=old | {"scores": scores}))
        (survey := dataclasses.replace(survey, held=tables)).save(workspace)
        return driver.write(Build.begin(job, workspace, survey), survey, runner, launch.watcher)


def _model_for(manifest: Manifest, name: str | None, has_options_of_speech: bool) -> ModelChoice:
    if (job := manifest["job"]) not in USUAL_MODELS:
        raise UsageError(f"score judges transcripts and translations, and this dataset of `tpuprep {job}` has neither.")
    if job == "translation" and has_options_of_speech:
        raise UsageError("--language and --audio-root are for a dataset of speech. Leave them out.")
    return choose_model("--with", name or manifest.get("scores", {}).get("model") or USUAL_MODELS[job], _KINDS[job])


def _count_wanted(survey: Survey, how: Scoring) -> int:
    """The examples that are to be scored. It stops if the first of them have all lost their audio."""
    count, tried = 0, list[dict[str, Any]]()
    for rows in (spill.load([table]) for table in survey.held):
        count += len(rows := rows.filter(how.are_wanted(rows)))
        tried += rows.select(["id", *clips.COLUMNS])[: _CLIPS_TRIED - len(tried)].to_pylist() if how.clips else []
    if how.clips and tried and all(how.clips.of(row) is None for row in tried):
        root, example = how.clips.audio_root, tried[0]["audio"] or tried[0]["id"]
        raise TpuprepError(
            f"The audio of {how.clips.directory}, such as {example}, is gone or has changed"
            + (f", and {root} has none with that name and sound. " if root else ". ")
            + "Give the folder that the corpus has moved to with --audio-root, or follow it with --update first."
        )
    return count
