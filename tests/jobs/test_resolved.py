"""No setting that a dataset depends on can be missing from its digest."""

import dataclasses
import json
import typing

import pytest

from beam_pipeline import TranslationSettings
from beam_pipeline.jobs import inputs
from beam_pipeline.jobs.resolved import resolve
from beam_pipeline.settings import JOBS
from beam_pipeline.settings.options import default_of, is_function
from tests import stand_ins
from tests.helpers import REPOSITORY

# Whatever their values, the records are the same.
OF_THE_RUN = {"output", "max_reject_rate", "local_workers", "overwrite", "append", "wait", "max_unknown_rate"}
OF_THE_RUN |= {"update", "max_remove_rate"}


@pytest.fixture(autouse=True)
def any_path_will_do(monkeypatch):
    monkeypatch.setattr(inputs, "check_paths", lambda settings: None)


def unchanged(row):
    return row


def another_value(field):
    declared, default = field.metadata["option"], default_of(field)
    if is_function(field):
        return unchanged
    if declared.choices:
        return next(choice for choice in declared.choices if choice != default)
    if isinstance(default, bool):
        return not default
    if isinstance(default, dict):
        return "x=1"
    if {int, float} & {field.type, *typing.get_args(field.type)}:
        return next(n for n in (declared.most, declared.least, 7) if n is not None and n != default)
    return "x=1" if declared.metavar.startswith("PATH=") else "7"


@pytest.mark.parametrize("job", JOBS)
def test_every_flag_is_in_the_digest(job, monkeypatch, tmp_path, made):
    kind = JOBS[job]
    monkeypatch.setattr(kind, "check", lambda self: None)  # Many a flag needs another beside it.
    special = {"reuse_transform": {"reuse_transform": made(job).path}}
    if job == "asr":
        special["model"] = {"model": stand_ins.whisper(tmp_path), "language": "en"}
    elif job == "translation":
        special["model"] = {"model": stand_ins.t5(tmp_path)}
    given = {f.name: special.get(f.name) or {f.name: another_value(f)} for f in dataclasses.fields(kind)}
    digests = {name: resolve(kind(**values)).digest for name, values in given.items()}
    plain = resolve(kind()).digest
    assert {name for name, digest in digests.items() if digest == plain} == OF_THE_RUN & digests.keys()
    assert len(set(digests.values())) == len(digests.keys() - OF_THE_RUN) + 1


@pytest.mark.parametrize("beside", [{}, {"languages": "en-fr"}, {"languages": "en-fr", "source_tokenizer": "char"}])
def test_naming_a_default_changes_the_digest_just_where_it_changes_a_value(beside):
    plain, changed = resolve(TranslationSettings(**beside)), set()
    for field in dataclasses.fields(TranslationSettings):
        named = resolve(TranslationSettings(**{field.name: default_of(field)} | beside))
        assert (named.digest == plain.digest) == (named.settings == plain.settings), field.name
        changed |= {field.name} if named.digest != plain.digest else set()
    assert changed == ({"shared_vocab"} if beside == {"languages": "en-fr"} else set())


def test_a_released_dataset_has_the_digest_that_its_settings_give_now():
    manifest = json.loads((REPOSITORY / "tests/formats/v2/languages/dataset.json").read_text())
    given = {name: manifest["settings"][name] for name in ("input", "languages", "tokenizer")}
    assert resolve(TranslationSettings(**given)).digest == manifest["settings_digest"]
