"""Random corpora in every layout, with any folders, splits, rows and row order, come back as they were written."""

import csv
import io
import json
import random
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile

from beam_pipeline import ArraysSettings, AsrSettings, KeywordsSettings, SpeechPairsSettings, TranslationSettings
from tests.helpers import rows_of, write
from tests.layouts import NAMED, SPLITS, USUAL, WORDS, by

# A corpus's own name for a split, and the split that it must arrive as.
LABELS = ["command", "word", "label", "yes", "été", "7", "train", "up"]

soundfile.write(_file := io.BytesIO(), np.zeros(160), 16_000, format="WAV")
CLIP = _file.getvalue()


class Example(NamedTuple):
    name: str
    group: str
    subset: str
    text: str
    label: str


def examples_of(draw, subsets):
    """A group is a speaker, a language or a folder. The first row is always in train."""
    groups = [f"g{number}" for number in range(draw.choice([1, 2, 9, 40]))]
    chosen = ["train", *draw.sample(subsets, draw.randint(0, len(subsets)))]
    examples = [
        Example(
            f"u{number}",
            draw.choice(groups),
            draw.choice(chosen) if number else "train",
            f"Said {' '.join(draw.choices(WORDS, k=draw.randint(1, 5)))} {number} times.",
            draw.choice(LABELS),
        )
        for number in range(draw.choice([1, 3, 30, 260]))
    ]
    # Real tables are often sorted, so that a split or a label first shows far down.
    return (
        sorted(examples, key=lambda e: e.subset != "train")
        if draw.random() < 0.5
        else draw.sample(examples, len(examples))
    )


def save_table(draw, stem, names, rows, kinds=("csv", "tsv", "jsonl", "json", "parquet")):
    """Writes the rows in some kind of table, with its columns in some order."""
    kind, order = draw.choice(kinds), draw.sample(range(len(names)), len(names))
    records, path = [{names[n]: row[n] for n in order} for row in rows], stem.with_name(f"{stem.name}.{kind}")
    if kind == "parquet":
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.Table.from_pylist(records), path, row_group_size=draw.choice([7, 1000]))
        return path
    if kind in ("json", "jsonl"):
        lines = "".join(json.dumps(record) + "\n" for record in records)
        return write(path, lines if kind == "jsonl" else json.dumps(records, indent=draw.choice([None, 1])))
    csv.writer(file := io.StringIO(), delimiter="\t" if kind == "tsv" else draw.choice(",;")).writerows(
        [records[0], *(record.values() for record in records)]
    )
    return write(path, file.getvalue().encode(draw.choice(["utf-8", "utf-8-sig", "utf-16"])))


def clips(folder, examples, suffix=".wav"):
    for example in examples:
        write(folder / f"{example.name}{suffix}", CLIP)


def common_voice(draw, root, examples):
    for (language, subset), some in by(examples, lambda e: (e.group, e.subset)):
        clips(root / language / "clips", some)
        rows = "".join(f"c\t{e.name}.wav\t{e.text}\t2\n" for e in some)
        write(root / language / f"{subset}.tsv", f"client_id\tpath\tsentence\tup_votes\n{rows}")


def librispeech(draw, root, examples):
    for (subset, speaker), some in by(examples, lambda e: (e.subset, e.group)):
        clips(root / subset / speaker / "1", some, ".flac")
        write(root / subset / speaker / f"1/{speaker}-1.trans.txt", "".join(f"{e.name} {e.text}\n" for e in some))


def kaldi(draw, root, examples):
    clips(root / "audio", examples)
    for (group, subset), some in by(examples, lambda e: (e.group, e.subset)):
        folder = (
            root / "data" / subset / group
            if len(dict(by(examples, lambda e: e.subset))) > 1
            else root / f"train_{group}"
        )
        write(folder / "wav.scp", "".join(f"{e.name} audio/{e.name}.wav\n" for e in some))
        write(folder / "text", "".join(f"{e.name} {e.text}\n" for e in reversed(some)))


def ljspeech(draw, root, examples):
    for subset, some in by(examples, lambda e: e.subset):
        clips(root / subset / "wavs", some)
        write(root / subset / "metadata.csv", "".join(f"{e.name}|{e.text.upper()}|{e.text}\n" for e in some))


def huggingface(draw, root, examples):
    for (subset, group), some in by(examples, lambda e: (e.subset, e.group)):
        clips(root / subset / group, some)
        rows = [(f"{e.name}.wav", e.text, e.label) for e in some]
        save_table(
            draw, root / subset / group / "metadata", ["file_name", "text", "label"], rows, ("csv", "jsonl", "parquet")
        )


def tables_by_split(draw, root, examples):
    for subset, some in by(examples, lambda e: e.subset):
        clips(root / subset, some)
        rows = [(f"{e.name}.wav", e.text, e.label) for e in some]
        save_table(draw, root / subset, ["audio_filepath", "text", "label"], rows)


def table_with_splits(draw, root, examples):
    clips(root / "wavs", examples)
    rows = [(f"../wavs/{e.name}.wav", e.text, e.label, e.subset) for e in examples]
    return save_table(draw, root / "lists/all", ["path", "sentence", "label", draw.choice(["split", "Subset"])], rows)


def headerless_labels(draw, root, examples):
    clips(root, examples)
    suffix = draw.choice(["", ".wav"])
    return write(root / "labels.csv", "".join(f"{e.name}{suffix},{e.label}\n" for e in examples))


def label_folders(draw, root, examples):
    above = draw.choice(["", "release/"])
    for (subset, group, label), some in by(examples, lambda e: (e.subset, e.group, e.label)):
        clips(root / f"{above}{subset}" / group / label, some)


def speech_commands(draw, root, examples):
    for label, some in by(examples, lambda e: e.label):
        clips(root / label, some)
    for subset, name in (("dev", "validation_list.txt"), ("test", "testing_list.txt")):
        write(root / name, "".join(f"{e.label}/{e.name}.wav\n" for e in examples if e.subset == subset))


def folder_pairs(draw, root, examples):
    for (subset, group), some in by(examples, lambda e: (e.subset, e.group)):
        clips(root / "source" / subset / group, some)
        clips(root / "target" / subset / group, some, ".flac")


def text_table(draw, root, examples):
    rows = [(e.text, e.name, e.subset) for e in examples]
    return save_table(draw, root / "pairs", ["source", "target", draw.choice(["split", "partition"])], rows)


def text_tables_by_split(draw, root, examples):
    in_folders = draw.random() < 0.5
    for subset, some in by(examples, lambda e: e.subset):
        save_table(
            draw,
            root / subset / "pairs" if in_folders else root / subset,
            ["src", "tgt"],
            [(e.text, e.name) for e in some],
        )


def tmx(draw, root, examples):
    def unit(example):
        sides = [("en", example.text.replace("&", "&amp;").replace("<", "&lt;")), ("fr-FR", example.name)]
        return "".join(f'<tuv xml:lang="{tag}"><seg>{text}</seg></tuv>' for tag, text in draw.sample(sides, 2))

    for subset, some in by(examples, lambda e: e.subset):
        units = "".join(f"<tu>{unit(example)}</tu>\n" for example in some)
        write(root / f"{subset}.tmx", f'<tmx><header srclang="en"/><body>{units}</body></tmx>')


def line_pairs(draw, root, examples):
    return write(root / "a.en", "".join(f"{e.text}\n" for e in examples)), write(
        root / "a.fr", "".join(f"{e.name}\n" for e in examples)
    )


def sgm(draw, root, examples):
    def side(text):
        documents = [
            f'<DOC docid="{group}">\n'
            + "".join(f'<seg id="{n}"> {text(e)} </seg>\n' for n, e in enumerate(some))
            + "</DOC>\n"
            for group, some in by(examples, lambda e: e.group)
        ]
        return f"<srcset>\n{''.join(draw.sample(documents, len(documents)))}</srcset>\n"

    return write(root / "a.sgm", side(lambda e: e.text)), write(root / "b.sgm", side(lambda e: e.name))


def npy_folders(draw, root, examples):
    for subset, some in by(examples, lambda e: e.subset):
        (root / subset).mkdir(parents=True)
        np.save(root / subset / "number", [int(example.name[1:]) for example in some])


def stem(path):
    return path.rpartition("/")[2].partition(".")[0]


# For each job: its settings, and what a row and the example that it came from must agree on.
JOBS = {
    "asr": (AsrSettings, lambda row: (stem(row["audio"]), row["transcript"]), lambda e: (e.name, e.text)),
    "keywords": (KeywordsSettings, lambda row: (stem(row["audio"]), row["label"]), lambda e: (e.name, e.label)),
    "pairs": (
        SpeechPairsSettings,
        lambda row: (stem(row["source_audio"]), stem(row["target_audio"])),
        lambda e: (e.name, e.name),
    ),
    "translation": (TranslationSettings, lambda row: (row["source"], row["target"]), lambda e: (e.text, e.name)),
    "arrays": (ArraysSettings, lambda row: (f"u{row['array:number'][0]}",), lambda e: (e.name,)),
}
CASES = [
    ("asr", common_voice, USUAL),
    *(("asr", layout, tuple(SPLITS)) for layout in (librispeech, kaldi, ljspeech, huggingface, table_with_splits)),
    ("asr", tables_by_split, NAMED),
    *(("keywords", layout, tuple(SPLITS)) for layout in (label_folders, huggingface, table_with_splits)),
    ("keywords", speech_commands, USUAL),
    ("keywords", headerless_labels, ()),
    ("pairs", folder_pairs, tuple(SPLITS)),
    ("translation", text_table, tuple(SPLITS)),
    *(("translation", layout, NAMED) for layout in (text_tables_by_split, tmx)),
    *(("translation", layout, ()) for layout in (line_pairs, sgm)),
    ("arrays", npy_folders, tuple(SPLITS)),
]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    ("job", "layout", "subsets"), CASES, ids=[f"{job}-{layout.__name__}" for job, layout, _ in CASES]
)
def test_what_was_written_comes_back(job, layout, subsets, seed, tmp_path):
    draw = random.Random(f"{job} {layout.__name__} {seed}")
    examples, (kind, read, written) = examples_of(draw, subsets), JOBS[job]
    given = layout(draw, tmp_path / "corpus", examples) or tmp_path / "corpus"
    settings = kind(input=given[0], target=given[1]) if isinstance(given, tuple) else kind(input=given)
    if layout is headerless_labels:  # Nothing but a suffix could tell the paths from the labels.
        settings = settings.changed(audio_column="1")
    found = [(row["reason"] or row["split"], *read(row)) for row in rows_of(settings)]
    assert sorted(found) == sorted((SPLITS[example.subset], *written(example)) for example in examples)
