import bz2
import csv
import gzip
import json
import lzma
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_pipeline import KeywordsSettings, TranslationSettings
from beam_pipeline.files import text as lines
from beam_pipeline.readers.text.line_pairs import drift
from tests.helpers import as_csv, opened, pairs_in, rows_of, tone, write
from tpuprep import TpuprepError

PAIRS = [("Hello, you.", "Salut, toi."), ('He said "no"', "Il a dit « non »"), ("007", "null")]


CSV = as_csv([("source", "target"), *PAIRS], lineterminator="\n")
TSV = "".join(f"{source}\t{target}\n" for source, target in PAIRS)
JSONL = "".join(json.dumps({"translation": {"en": en, "fr": fr}}) + "\n" for en, fr in PAIRS)
SAME = {
    "plain.csv": CSV,
    "excel.csv": b"\xef\xbb\xbf" + as_csv([(" Source ", "TARGET"), *PAIRS], delimiter=";").encode(),
    "hinted.csv": "sep=|\n" + as_csv([("src", "tgt"), *PAIRS], delimiter="|"),
    "titled.csv": "My corpus,\nExported: 2024,by hand\n,\n\n" + CSV + "\n,\n",
    "twice.csv": CSV.replace("007", "source,target\n007"),
    "old_mac.csv": CSV.replace("\n", "\r"),
    "reordered.csv": as_csv(
        [("id", "target", "source"), *((n, t, s) for n, (s, t) in enumerate(PAIRS))], quoting=csv.QUOTE_ALL
    ),
    "languages.csv": as_csv([("English", "score", "French"), *((s, 0.5, t) for s, t in PAIRS)]),
    "plain.tsv": TSV.rstrip(),
    "excel.txt": as_csv(PAIRS, dialect="excel-tab").encode("utf-16"),
    "no_mark.tsv": TSV.encode("utf-16-be"),
    "tatoeba.txt": "\ufeff" + TSV.replace("\n", "\tCC-BY 2.0 (France) Attribution: tatoeba.org\n") + "\n",
    "numbered.tsv": "".join(f"{n}\t{s}\t{n + 7}\t{t}\n" for n, (s, t) in enumerate(PAIRS, 1)),
    "packed.tsv.gz": gzip.compress(TSV.encode()),
    "packed.csv.bz2": bz2.compress(CSV.encode()),
    "misnamed": lzma.compress(JSONL.encode()),
    "nested.jsonl": "\ufeff" + JSONL.replace("\n", "\r\n\r\n"),
    "old_mac.jsonl": JSONL.replace("\n", "\r"),
    "array.json": json.dumps([{"en": en, "fr": fr} for en, fr in PAIRS], indent=2),
    "keys.jsonl": "".join(json.dumps({"Target": t, "n": [1], "Source ": s}) + "\n" for s, t in PAIRS),
}


@pytest.mark.parametrize("name", SAME)
def test_every_way_of_saving_a_table_gives_the_same_pairs(name, tmp_path):
    assert pairs_in(write(tmp_path / name, SAME[name])) == PAIRS


def test_parquet_with_structs_and_row_groups(tmp_path):
    pq.write_table(
        pa.table({"translation": [{"en": en, "fr": fr} for en, fr in PAIRS]}), tmp_path / "t.parquet", row_group_size=2
    )
    rows = rows_of(TranslationSettings(input=tmp_path / "t.parquet", source_column="fra", target_column="en"))
    assert [(row["id"], row["target"], row["source"]) for row in rows] == [
        (f"t.parquet:{n}", *p) for n, p in enumerate(PAIRS, 1)
    ]


def test_tmx_in_utf16_with_regions_markup_and_any_order(tmp_path):
    tmx = """<?xml version="1.0" encoding="UTF-16"?><!DOCTYPE tmx SYSTEM "absent.dtd">
    <tmx><header srclang="EN-us"/><body>
    <tu><tuv lang="fr-FR"><seg>Un <bpt>&lt;b&gt;</bpt>gros<ept>&lt;/b&gt;</ept> chat</seg></tuv>
        <tuv xml:lang="EN-US"><note>no</note><seg>A <hi>big</hi><ph>{1}</ph> cat</seg></tuv></tu>
    <tu><tuv xml:lang="en-GB"><seg>Tea &amp; cake</seg></tuv><tuv xml:lang="fr"><seg>Thé</seg></tuv></tu>
    <tu><tuv xml:lang="en"><seg>Alone</seg></tuv></tu></body></tmx>"""
    path = write(tmp_path / "m.tmx", tmx.encode("utf-16"))
    assert pairs_in(path) == [("A big cat", "Un gros chat"), ("Tea & cake", "Thé"), ("Alone", None)]
    assert pairs_in(path, source_column="fr-FR", target_column="en")[1] == ("Thé", "Tea & cake")


def test_a_bad_row_costs_only_itself(tmp_path):
    table = 'source,target\na,"open\nb,one,two\nc,"x" y\nlonely\nd,"two\nlines"\n'
    assert pairs_in(write(tmp_path / "t.csv", table)) == [
        ("a", '"open'),
        "malformed_row",
        ("c", '"x" y'),
        "malformed_row",
        ("d", "two\nlines"),
    ]
    good = '{"source": 1.50, "target": true}\n'
    bad = [
        '{"source": "a',
        "[1]",
        '{"source": ["a"], "target": "b"}',
        '{"source": "\\ud800", "target": "b"}',
        '{"a":' * 5000,
    ]
    assert pairs_in(write(tmp_path / "t.jsonl", good + "\n".join(bad))) == [("1.50", "true")] + ["malformed_row"] * 5


def test_quotes_in_a_tsv_are_text_unless_a_csv_writer_put_them_there(tmp_path):
    path = write(tmp_path / "t.tsv", '"Go."\t"Va."\nNo, no.\t"open\nyes\toui"\n')
    assert pairs_in(path) == [('"Go."', '"Va."'), ("No, no.", '"open'), ("yes", 'oui"')]
    assert pairs_in(path, quotes="csv")[0] == ("Go.", "Va.")


def test_words_that_look_like_a_header_further_down_are_a_pair(tmp_path):
    assert len(pairs_in(write(tmp_path / "t.tsv", "Go.\tVa !\nEnglish\tFrench\n"))) == 2


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("t.tsv", "a\tb\tc\n", "--source-column and --target-column: 1 .'a'., 2"),
        ("t.csv", "en,fr,de\na,b,c\n", "--source-column and --target-column: 1 .en."),
        ("t.csv", "question,answer\nWhy?,Because.\n", "t.csv:1 may be a header"),
        ("t.txt", "one side only\n", "--target"),
        ("t.tsv", "", "is empty"),
        ("t.tsv", "a\tb\ntea\tthé\n".encode("cp1252"), "t.tsv:2 is not valid UTF-8.*--encoding"),
        ("t.tsv", b"a\tb\n" * 100_000 + b"\xe9\tb\n", "t.tsv:100001 is not valid UTF-8"),
        ("t.tsv", "a\tb\n" + "x" * 2_000_000, "t.tsv:2 is longer than the limit of 1.0 MB"),
        ("t.tsv.gz", gzip.compress(np.random.default_rng(0).bytes(9000).hex("\t").encode())[:900], "cut short"),
        ("t.xlsx", b"PK\3\4\0\0\0\0\x08\0\0\0abcd\n", "save the sheet as CSV"),
        ("t.json", '[\n{"source": "a", "target": "b"},\n{"sou', "object 2 is not valid JSON"),
        ("t.tmx", '<!DOCTYPE tmx [<!ENTITY a "aaaa">]><tmx/>', "declares the entity"),
        ("t.tmx", "<tmx>" + "<a>" * 99, "nests deeper"),
        ("t.tmx", "<tmx>\n<tu></tmx>", "t.tmx:2 is not well-formed"),
        ("t.parquet", b"PAR1 and no more", "cannot be read as Parquet"),
    ],
    ids=lambda value: value if len(value) < 40 and isinstance(value, str) else "",
)
def test_what_is_ambiguous_or_broken_gets_its_message(name, content, words, tmp_path):
    with pytest.raises(TpuprepError, match=words):
        pairs_in(write(tmp_path / name, content))


def test_options_settle_what_is_ambiguous(tmp_path):
    path = write(tmp_path / "t.csv", "question,answer,note\nWhy?,Because.,x\n")
    assert pairs_in(path, source_column="Answer", target_column="question") == [("Because.", "Why?")]
    assert pairs_in(path, source_column="1", target_column="3", header="no") == [("question", "note"), ("Why?", "x")]
    with pytest.raises(TpuprepError, match="Did you mean answer"):
        pairs_in(path, source_column="question", target_column="anwser")


def test_each_file_may_have_its_own_encoding(tmp_path):
    source, target = write(tmp_path / "a", "café\n"), write(tmp_path / "b", "thé\n".encode("cp1252"))
    assert pairs_in(source, target=target, encoding_of=f"{target}=cp1252") == [("café", "thé")]
    assert pairs_in(source, target=target, encoding="cp1252", encoding_of=f"{source}=utf-8") == [("café", "thé")]


def test_inputs_with_opposite_directions_are_refused(tmp_path):
    paths = [write(tmp_path / "a.csv", "en,fr\nHi.,Salut.\n"), write(tmp_path / "b.csv", "fr,en\nSalut.,Hi.\n")]
    with pytest.raises(TpuprepError, match="Fix the direction"):
        pairs_in(paths)


def test_a_large_file_is_divided_and_keeps_its_line_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "RANGE_BYTES", 1000)
    path = write(tmp_path / "t.tsv", "source\ttarget\r\n" + "".join(f"é{n}\tb\r\n" for n in range(2, 900)))
    (reader,) = opened(TranslationSettings(input=path)).readers
    assert len(list(reader.sections())) > 5
    assert [(row["line"], row["source"]) for row in rows_of(TranslationSettings(input=path))] == [
        (n, f"é{n}") for n in range(2, 900)
    ]


@given(
    st.lists(st.tuples(*[st.text("aé \u2028", max_size=30)] * 2), min_size=1, max_size=40),
    st.integers(1, 100),
    st.integers(-3, 3),
    st.sampled_from(["", "\n", "\r\n"]),
)
def test_divided_line_pairs_stay_aligned_or_stop(tmp_path_factory, pairs, range_bytes, extra, ending):
    sources, targets = ([f"{side}." for side in sides] for sides in zip(*pairs, strict=True))
    sources, targets = sources + [""] * -extra + ["end"], targets + [""] * extra + ["fin"]
    folder = tmp_path_factory.mktemp("pairs")
    settings = TranslationSettings(
        input=write(folder / "a", "\ufeff" + "\n".join(sources) + ending),
        target=write(folder / "b", (ending or "\n").join(targets)),
    )
    with mock.patch.object(lines, "RANGE_BYTES", range_bytes):
        if extra:
            with pytest.raises(TpuprepError, match=f"has {len(sources)} lines but .* has {len(targets)}"):
                rows_of(settings)
        else:
            found = [(row["line"], row["source"], row["target"]) for row in rows_of(settings)]
            assert found == list(zip(range(1, len(sources) + 1), sources, targets, strict=True))


@pytest.mark.parametrize("packed", [False, True])
def test_line_pairs_are_divided_unless_a_side_is_compressed(packed, tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "RANGE_BYTES", 100)
    text = "".join(f"line {n}\n" for n in range(200)).encode()
    target = write(tmp_path / "b", gzip.compress(text) if packed else text)
    settings = TranslationSettings(input=write(tmp_path / "a", text), target=target)
    (reader,) = opened(settings).readers
    assert min(len(reader.sections()), 6) == (1 if packed else 6)
    assert [row["target"] for row in rows_of(settings)] == text.decode().splitlines()


@pytest.mark.parametrize(
    "table",
    [
        "path,label\nclips/a.wav,yes\n",
        "clips\\a.wav;yes\r\n",
        "Recordings\n\nClass | File Name\nyes | .\\clips\\a.wav\n",
        "recording,digit\nC:\\Users\\me\\corpus\\clips\\a.wav,yes\n",
        "file_name\tduration\tlabel\na\t9.5\tyes\n",
        '{"audio": {"path": "clips/a.wav"}, "label": "yes"}\n',
    ],
)
def test_manifests_find_their_audio(table, tmp_path):
    clip = write(tmp_path / "clips/a.wav", tone(0.1))
    (row,) = rows_of(KeywordsSettings(input=write(tmp_path / "table", table)))
    assert (row["id"], row["audio"], row["label"].strip(), row["duration"]) == ("clips/a.wav", str(clip), "yes", None)


CELLS = st.text(st.sampled_from('ab é,;|"\t\n\\\u2028'), min_size=1).map(lambda text: f"x{text}x")


@given(
    st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_whatever_a_csv_writer_writes_is_read_back(tmp_path_factory, rows, separator, ending, encoding):
    text = as_csv([("source", "target"), *rows], delimiter=separator, lineterminator=ending)
    path = write(tmp_path_factory.getbasetemp() / "property.csv", text.encode(encoding))
    assert pairs_in(path, quotes="auto" if separator in ",;" else "csv") == rows


@given(
    st.lists(st.text(st.sampled_from("aé語\r\x0b\x85\u2028 ")).map(lambda text: text.rstrip("\r")), max_size=8),
    st.integers(1, 9),
    st.sampled_from(["utf-8", "utf-16"]),
    st.booleans(),
)
def test_only_lf_ends_a_line_wherever_the_chunks_fall(tmp_path_factory, texts, size, encoding, crlf):
    content = "".join(text + ("\r\n" if crlf else "\n") for text in texts).encode(encoding)
    file = lines.TextFile.open(str(write(tmp_path_factory.getbasetemp() / "property.txt", content)), None)
    found = [item for first, some, _ in file.lines(size=size) for item in enumerate(some.to_pylist(), first)]
    assert found == list(enumerate(texts, 1))


@given(
    st.lists(
        st.sampled_from(
            [
                b"a",
                b",",
                b"\t",
                b'"',
                b"\n",
                b"\r",
                b"{",
                b"}",
                b":",
                b"\xff",
                b"\0",
                b"source",
                b"target",
                b"<tmx>",
                b" ",
            ]
        ),
        max_size=30,
    )
)
def test_any_bytes_give_rows_or_a_message(tmp_path_factory, pieces):
    path = write(tmp_path_factory.getbasetemp() / "property.any", b"".join(pieces))
    try:
        assert all(row["id"].startswith("property.any:") for row in rows_of(TranslationSettings(input=path)))
    except TpuprepError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize("missing", [[0], [700], [1995], [300, 1200, 1500]])
def test_the_drift_is_found_in_real_text(missing, corpora):
    english, french = (
        [len(line) for line in (corpora / f"ntrex/newstest2019-{name}.txt").read_text().split("\n")[:1997]]
        for name in ("src.eng", "ref.fra")
    )
    assert abs(drift(np.delete(english, missing), np.array(french)) - missing[0]) <= 2
