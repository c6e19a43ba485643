"""The public surface, the layers behind it, and its use from Python."""

import dataclasses
import re

import apache_beam as beam
import pytest

import beam_pipeline
import tpuprep
from tests import samples
from tests.helpers import REPOSITORY, assert_same_records, by_id, reasons, snapshot, tone, write
from tests.surface import surface


def test_the_surface_is_its_snapshot():
    """Add a line for each new name. No line may go or change: programs are written against them."""
    assert sorted(surface()) == (REPOSITORY / "tests/surface.txt").read_text().splitlines()


def test_only_the_local_runner_uses_beams_internals():
    """The layers themselves are held by `lint-imports`, which cannot tell one module of Beam's from another."""
    users = {
        path.parent.relative_to(REPOSITORY).as_posix()
        for package in ("beam_pipeline", "launch")
        for path in (REPOSITORY / package).rglob("*.py")
        if re.search(r"apache_beam\.(portability|runners\.(worker|portability))", path.read_text())
    }
    assert users == {"beam_pipeline/runners/local"}


def test_a_job_runs_from_a_settings_object_and_raises_our_error(made, tmp_path):
    expected = made("keywords")
    settings = beam_pipeline.KeywordsSettings(input=made.root / "keywords", output=tmp_path / "out")
    assert beam_pipeline.run(settings, ["--runner", "DirectRunner"])["splits"]["train"]["examples"] == 30
    assert_same_records(tmp_path / "out", expected.path)
    with pytest.raises(tpuprep.TpuprepError, match="does not exist"):
        beam_pipeline.run(dataclasses.replace(settings, input="nowhere"))


def test_the_stages_take_examples_from_anywhere(tmp_path):
    samples.arguments("asr", tmp_path / "in", 4)
    examples = [{"id": f"mine-{n}", "audio": f"{tmp_path}/in/clips/{n}.flac", "transcript": "hi"} for n in (0, 1, 99)]
    settings = beam_pipeline.AsrSettings(output=tmp_path / "out", max_reject_rate=0.5)
    with beam.Pipeline("FnApiRunner") as pipeline:
        pipeline | beam.Create(examples) | beam_pipeline.IndexExamples(settings)
    with beam.Pipeline("FnApiRunner") as pipeline:
        pipeline | beam_pipeline.WriteDataset(settings)
    assert set(by_id(tmp_path / "out")) == {"mine-0", "mine-1"}
    assert reasons(tmp_path / "out") == {"mine-99": "missing"}


def test_the_stages_look_at_a_file_that_the_user_has_put_in_a_clip_s_place(tmp_path):
    write(tmp_path / "in/yes/a.wav", tone(0.1))
    longer = str(write(tmp_path / "longer.flac", tone(0.5)))
    settings = beam_pipeline.KeywordsSettings(input=tmp_path / "in", output=tmp_path / "out")
    with beam.Pipeline("FnApiRunner") as pipeline:
        examples = pipeline | beam_pipeline.ReadCorpus(settings) | beam.Map(lambda example: example | {"audio": longer})
        examples | beam_pipeline.IndexExamples(settings)
    with beam.Pipeline("FnApiRunner") as pipeline:
        pipeline | beam_pipeline.WriteDataset(settings)
    assert by_id(tmp_path / "out")["yes/a.wav"]["spectrogram_length"] == 1 + (8000 - 255) // 128


def test_building_a_pipeline_changes_no_file_and_a_users_mistake_is_our_error(tmp_path):
    settings = beam_pipeline.TranslationSettings(output=tmp_path / "out")

    def indexing(*examples):
        pipeline = beam.Pipeline("FnApiRunner")
        pipeline | beam.Create(examples) | beam_pipeline.IndexExamples(settings)
        return pipeline

    with pytest.raises(tpuprep.TpuprepError, match="unknown field 'sorce'. Did you mean source?"):
        indexing({"id": "a", "sorce": "A."}).run()
    indexing({"id": "a", "source": "A.", "target": "B."}, {"id": "b", "source": "A.", "target": ""}).run()
    before = snapshot(tmp_path)
    indexing({"id": "c"})
    with pytest.raises(tpuprep.TpuprepError, match="train loses 1 of 2"):
        beam.Pipeline("FnApiRunner") | beam_pipeline.WriteDataset(settings)
    beam.Pipeline("FnApiRunner") | beam_pipeline.WriteDataset(dataclasses.replace(settings, max_reject_rate=0.5))
    after = {path: content for path, content in snapshot(tmp_path).items() if "tftransform_tmp" not in path.parts}
    assert before
    assert after == before
