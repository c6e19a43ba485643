"""The steps of indexing, as plain functions, and one pipeline against them."""

import collections
import dataclasses
import json

import numpy as np
import pyarrow as pa
import pytest

from beam_pipeline.jobs import kinds
from beam_pipeline.jobs.findings.base import Inspection, Inspector, Kind
from beam_pipeline.jobs.steps.base import Corpus, GroupedStep, Step, TallyingStep, fold, in_passes, schema_of
from beam_pipeline.jobs.steps.inspecting import InspectRows
from beam_pipeline.rows.findings import FOUND, Finding, warn
from beam_pipeline.rows.hashing import hashes
from beam_pipeline.rows.table import COMMON_COLUMNS, TEXT, count_by, reject, with_columns
from launch import arguments
from tests import samples, stand_ins
from tests.helpers import findings, indexed, opened, prepare, records, rejects, tables_of, write

ANY_STEP_READS = {*COMMON_COLUMNS, FOUND, "language", "noise"}
ANY_STEP_WRITES = {"reason", "detail", FOUND}
OF_AUDIO = "--holdout validation=0.3 --drop-findings silent --channel 1"
COMMANDS = {
    "keywords": f"{OF_AUDIO} --classes low,mid --unknown --unknown-share 0.1 --long-clips window --max-seconds 0.4",
    "translation": "--languages en-fr --both-directions --dedupe --drop-leaks --max-length-ratio 2 "
    "--alphabet a-zA-ZÉ0-5 --vocab-size 60 --buckets 2 --max-length 12 --holdout validation=0.3",
    "asr": f"{OF_AUDIO} --languages en --alphabet a-r --max-seconds 1.2 --keep text",
    "asr for Whisper": "--languages en --timestamps --holdout validation=0.3 --model MODEL",
    "speech-pairs": f"{OF_AUDIO} --max-seconds 0.45",
    "arrays": "",
}


def job_and_rows(job, folder, *options):
    words = [job, *map(str, samples.arguments(job, folder)), *map(str, options), "--dry-run"]
    job, readers = opened(arguments.parse(words).settings)
    return job, pa.concat_tables(tables_of(job, readers))


def only(rows, names):
    """The rows with every other column blank."""
    return with_columns(rows, **{f.name: pa.nulls(len(rows), f.type) for f in rows.schema if f.name not in names})


def values(rows, names):
    return {name: collections.Counter(map(repr, rows[name].to_pylist())) for name in names}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_step_reads_and_writes_only_what_it_declares(name, tmp_path):
    model = stand_ins.whisper(tmp_path / "model") if "MODEL" in COMMANDS[name] else ""
    job, rows = job_and_rows(name.split()[0], tmp_path / "in", *COMMANDS[name].replace("MODEL", str(model)).split())
    corpus = Corpus(job.census(rows))
    for step in job.steps:
        corpus.census.languages = job.census(rows).languages
        written = {*step.writes, *ANY_STEP_WRITES} & set(rows.schema.names)
        from_declared = fold([step], only(rows, {*step.reads, *step.writes, *ANY_STEP_READS}), corpus)
        before, rows = rows, fold([step], rows, corpus)
        assert values(from_declared, written) == values(rows, written), step
        for column in set(rows.schema.names) - written:
            assert values(rows, [column])[column].keys() <= values(before, [column])[column].keys(), (step, column)


class CountWords(Step):
    reads, writes, adds = ("target",), ("words",), {"words": pa.int64()}

    def apply(self, rows, corpus):
        rows = with_columns(rows, words=[len(text.split()) for text in rows["target"].to_pylist()])
        return warn(rows, rows["words"].to_numpy() == 2, "Two words: {count}, such as {example}.", "pair")


class DropCommonestLength(TallyingStep):
    reads, filters = ("words",), ("commonest",)

    def tally(self, rows, corpus):
        return {"lengths": count_by(rows, "words")}

    def conclude(self, name, total, is_sample):
        return max(total, key=lambda length: (total[length], length))

    def apply(self, rows, corpus):
        return reject(rows, rows["words"].to_numpy() == corpus.tallies["lengths"], "commonest", "so many are")


class FirstOfEachSource(GroupedStep):
    reads, filters = ("source",), ("later",)

    def keys(self, rows, corpus):
        return hashes(rows["source"])

    def apply(self, rows, corpus):
        _, firsts = np.unique(rows["source"].to_pylist(), return_index=True)
        return reject(rows, ~np.isin(np.arange(len(rows)), firsts), "later", "its source has come before")


class Cats(Inspector):
    kinds, reads = {"cat": Kind("The cat is first")}, ("source",)

    def judge(self, rows, norms):
        for row, source in enumerate(rows["source"].to_pylist()):
            if source.startswith("cat "):
                yield row, Finding("cat", 1, "a cat comes first")


def test_new_steps_and_a_new_finding_do_in_a_pipeline_what_they_do_as_functions(tmp_path, monkeypatch):
    kind = kinds.KINDS["translation"]

    def assemble(settings, setup):
        assembly, inspection = kind.assemble(settings, setup), Inspection(settings, [Cats()])
        steps = [InspectRows(inspection) if isinstance(step, InspectRows) else step for step in assembly.steps]
        steps = [FirstOfEachSource(), CountWords(), DropCommonestLength(), *steps]
        return assembly._replace(steps=steps, inspection=inspection)

    monkeypatch.setitem(kinds.KINDS, "translation", dataclasses.replace(kind, assemble=assemble))
    options = [*samples.arguments("translation", tmp_path / "in"), "--filter-eval"]
    data = prepare("translation", tmp_path / "out", *options)

    pairs = {
        f"{name}:{number}": line.split("\t")
        for name in ("train.tsv", "test.tsv")
        for number, line in enumerate((tmp_path / "in" / name).read_text().splitlines(), 1)
    }
    lengths = collections.Counter(len(target.split()) for _, target in pairs.values())
    commonest, firsts = max(lengths, key=lambda length: (lengths[length], length)), {}
    for name, (source, _) in pairs.items():
        firsts.setdefault(source, name)
    expected = {name for name in firsts.values() if len(pairs[name][1].split()) != commonest}
    assert {row["id"] for split in data.splits for row in records(data.path, split)} == expected
    folded = indexed(*job_and_rows("translation", tmp_path / "in", "--filter-eval")).to_pylist()
    assert {row["id"]: row["reason"] for row in rejects(data.path)} == {
        r["id"]: r["reason"] for r in folded if r["reason"]
    }

    cats = {(name, "cat") for name in expected if pairs[name][0].startswith("cat ")}
    assert len(cats) > 1
    assert {(line["id"], line["kind"]) for line in findings(data.path)} == cats
    assert "The cat is first" in (data.path / "report.html").read_text()
    short = sorted(name for name in expected if len(pairs[name][1].split()) == 2)
    assert f"Two words: {len(short)} pairs, such as {short[0]}." in data.manifest["warnings"]


def test_a_pass_ends_where_a_step_needs_a_tally_or_a_shuffle():
    plain, tallying, grouped = CountWords(), DropCommonestLength(), FirstOfEachSource()
    assert in_passes([plain]) == [[plain], []]
    assert in_passes([plain, tallying, plain, grouped, plain]) == [[plain], [tallying, plain], [grouped, plain]]
    assert in_passes([plain, grouped]) == [[plain], [], [grouped]]


def test_a_step_cannot_come_before_the_one_that_adds_its_column():
    assert schema_of({"target": TEXT}, [CountWords(), DropCommonestLength()]).names == ["target", "words"]
    with pytest.raises(TypeError, match="DropCommonestLength names the column words"):
        schema_of({"target": TEXT}, [DropCommonestLength(), CountWords()])


def test_a_warning_is_no_finding(tmp_path):
    job, readers = opened(
        arguments.parse(
            ["translation", "--input", str(write(tmp_path / "a.tsv", "a b\tc d\ne\tnull\n")), "--dry-run"]
        ).settings
    )
    rows = indexed(job, *tables_of(job, readers))
    assert [cell and json.loads(cell)[0] for cell in rows[FOUND].to_pylist()] == [None, "warning"]
    assert rows["reason"].to_pylist() == [None, None]
