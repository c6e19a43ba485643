"""The public surface, the layers behind it, and its use from Python."""

import ast
import dataclasses
import inspect

import apache_beam as beam
import pytest

import beam_pipeline
import tpuprep
from launch.arguments import make_parser
from tests import samples
from tests.helpers import REPOSITORY, assert_same_records, by_id, reasons

LAYERS = ["tpuprep", "transforms", "beam_pipeline", "launch"]


def parameters(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        position = f" at {place}" if parameter.kind == parameter.POSITIONAL_OR_KEYWORD else ""
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        yield f"{name}({parameter.name}{position}{default})"


def surface():
    for module in (tpuprep, beam_pipeline):
        for name in module.__all__:
            yield (path := f"{module.__name__}.{name}")
            item = getattr(module, name)
            if item is tpuprep.PreparedData:
                for member, value in vars(item).items():
                    if not member.startswith("_"):
                        yield f"{path}.{member}"
                        yield from parameters(f"{path}.{member}", value) if callable(value) else ()
            elif item is beam_pipeline.Reader:
                yield from (f"{path}.{name}" for name in ("name", "jobs", "input", "warnings"))
                for name in ("__init__", "recognises", "sections", "read", "describe", "uses"):
                    yield from parameters(f"{path}.{name}", getattr(item, name))
            elif item is beam_pipeline.Input:
                yield from (f"{path}.{name}" for name in ("path", "target", "text_file"))
            elif item is beam_pipeline.Section:
                yield from list(parameters(path, item))[:2]
            elif inspect.isfunction(item) or dataclasses.is_dataclass(item):
                yield from parameters(path, item)
    for command, parser in make_parser()._subparsers._group_actions[0].choices.items():
        yield from (f"tpuprep {command} {flag}" for action in parser._actions for flag in action.option_strings)


def test_the_surface_is_its_snapshot():
    """Add a line for each new name. No line may go or change: programs are written against them."""
    assert sorted(surface()) == (REPOSITORY / "tests/surface.txt").read_text().splitlines()


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_imports_run_one_way(layer):
    barred = set(LAYERS[LAYERS.index(layer) + 1 :]) | (
        {"apache_beam", "tensorflow_transform"} if layer != "beam_pipeline" else set()
    )
    for path in (REPOSITORY / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                assert not barred & {name.split(".")[0] for name in names}, path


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
    assert set(by_id(tmp_path / "out")) == {"mine-0", "mine-1"} and reasons(tmp_path / "out") == {"mine-99": "missing"}
