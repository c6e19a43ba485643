"""Cleaning inside the graph, the references that go with it, and the filters for an alphabet and a shortest clip."""

import unicodedata

import numpy as np
import pytest
import tensorflow as tf

from tests import stand_ins
from tests.helpers import by_id, prepare, reasons, records, refusal, tone, write
from tpuprep.cleaning import Cleaning
from tpuprep.errors import UsageError

HINDI, ARABIC, PERSIAN = "मैं हिंदी बोलता हूँ", "مَرْحَبًا بِكُمْ", "می\u200cخواهم"


@pytest.mark.parametrize(
    ("settings", "text", "expected"),
    [
        ({"remove_punctuation": True}, "“Don't,” she said—it's 3.5%, or $1,000!", "Don't she said it's 3.5 or $1,000"),
        ({"remove_punctuation": True}, f"{HINDI}। {ARABIC}، {PERSIAN}؟", f"{HINDI} {ARABIC} {PERSIAN}"),
        ({"remove_punctuation": True}, "好，我，去。OK、'so'", "好我去 OK so"),
        ({"remove_tags": True}, "[noise] a <unk> b{x} (laughs) c (as I said) 1 < 2 > 0", "a b c (as I said) 1 < 2 > 0"),
        ({"remove_tags": True, "remove_punctuation": True, "reserved_tokens": ["<n>"]}, "a, <n> <m>!", "a <n>"),
        ({"unicode_form": "nfkc"}, "ﬁn ２", "fin 2"),
        ({"unicode_form": "nfd", "replace": [r"\p{Mn}=>"]}, "café", "cafe"),
        ({"replace": [r"(\d+)%=>\1 percent", "percent=>pc", "^a=>b"]}, "a 5%\na", "b 5 pc\nb"),
    ],
)
def test_each_step(settings, text, expected):
    assert Cleaning.of(settings)(tf.constant([text, ""])).numpy().tolist() == [expected.encode(), b""]


def test_case_follows_the_language():
    texts, languages = ["IŞIK İzmir ılık", "IŞIK İzmir ılık", "It is"], ["tr", "az_Latn", "en"]
    lower, upper = (Cleaning(case=case).for_scoring(texts, languages, False) for case in ("lower", "upper"))
    assert lower == ["ışık izmir ılık"] * 2 + ["it is"]
    assert upper == ["IŞIK İZMİR ILIK"] * 2 + ["IT IS"]


def test_training_serving_and_scoring_clean_alike(tmp_path):
    table = write(tmp_path / "t.tsv", "Light, [x] & ﬁre!\tIŞIK ve İz.\nIce\tIlık (güler) su\nNo\tНет\n[x]\tboş\n")
    given = ["--unicode-form", "nfkc", "--replace", "&=>and", "--remove-tags", "--remove-punctuation", "--lowercase"]
    given += ["--target-language", "tr", "--alphabet", "a-zçğıöşü", "--max-reject-rate", 0.5]
    data = prepare("translation", tmp_path / "out", "--input", table, *given)
    assert reasons(data.path) == {"t.tsv:3": "outside_alphabet", "t.tsv:4": "empty_text"}
    stored = by_id(data.path)["t.tsv:1"]
    assert (stored["source_text"], stored["target_text"]) == ("Light, [x] & ﬁre!", "IŞIK ve İz.")
    assert data.decode(stored["source_ids"], "source") == "light and fire"
    decoded = [data.decode(row["target_ids"]) for row in records(data.path)]
    assert data.references("train", cleaned=True) == decoded
    assert sorted(decoded) == ["ılık su", "ışık ve iz"]
    assert data.clean(["ICE, ILIK"], "source") == ["ice ilik"]
    data.export(tmp_path / "model")
    served = tf.saved_model.load(tmp_path / "model").signatures["serving_default"](source=["LIGHT & Fire…"])
    np.testing.assert_array_equal(served["source_ids"][0], stored["source_ids"])
    again = prepare(
        "translation",
        tmp_path / "again",
        "--input",
        write(tmp_path / "u.tsv", "Ice!\tIŞIK\n"),
        "--reuse-transform",
        data.path,
    )
    assert again.decode(records(again.path)[0]["target_ids"]) == "ışık"


def test_each_example_has_the_case_of_its_own_language(tmp_path):
    given = ["--input", write(tmp_path / "a.tsv", "I like It\tIlık İz\n"), "--languages", "en-tr", "--both-directions"]
    data = prepare(
        "translation", tmp_path / "out", *given, "--lowercase", "--tokenizer", "char", "--unicode-form", "nfd"
    )
    decoded = [data.decode(row["target_ids"]) for row in records(data.path)]
    assert sorted(decoded) == ["i like it", "ılık iz"]
    assert data.references("train", cleaned=True) == decoded
    served = data.transform({"source": ["IL"] * 2, "source_language": ["tr", "en"], "target_language": ["en", "tr"]})
    assert [text[-2:] for text in data.decode(served["source_ids"], "source")] == ["ıl", "il"]
    with pytest.raises(UsageError, match="source_language"):
        data.transform({"source": ["IL"], "target_language": ["en"]})
    with pytest.raises(UsageError, match="several languages"):
        data.clean(["I"])


def test_speech_is_cleaned_and_filtered(tmp_path):
    rows = [("a", 1, "Işık, şu!", "tr", "train"), ("b", 1, "It [um] is", "en", "train")]
    rows += [("c", 0.3, "a", "en", "train"), ("d", 0.3, "7", "en", "test")]
    for name, seconds, *_ in rows:
        write(tmp_path / f"{name}.wav", tone(seconds))
    lines = "".join(f"{name}.wav\t{text}\t{language}\t{split}\n" for name, _, text, language, split in rows)
    given = ["--input", write(tmp_path / "t.tsv", "path\ttext\tlang\tsplit\n" + lines), "--language-column", "lang"]
    given += ["--lowercase", "--remove-tags", "--remove-punctuation", "--min-seconds", 0.5]
    data = prepare("asr", tmp_path / "out", *given, "--unicode-form", "nfd", "--alphabet", "a-zış")
    assert reasons(data.path) == {"c.wav": "under_min_seconds"}
    assert data.splits == {"train": 2, "test": 1}
    stored = {name: data.decode(row["target_ids"]) for name, row in by_id(data.path).items()}
    assert stored == {"a.wav": unicodedata.normalize("NFD", "ışık şu"), "b.wav": "it is"}

    data = prepare("asr", tmp_path / "whisper", *given, "--model", stand_ins.whisper(tmp_path / "w"), "--timestamps")
    assert {data.decode(row["target_ids"]) for row in records(data.path)} == {"ışık şu", "it is"}


def test_short_keywords_are_filtered(tmp_path):
    for name, seconds in {"a/1": 0.2, "a/2": 1.5, "b/3": 0.6}.items():
        write(tmp_path / f"in/{name}.wav", tone(seconds))
    data = prepare("keywords", tmp_path / "out", "--input", tmp_path / "in", "--min-seconds", 0.5)
    assert reasons(data.path) == {"a/1.wav": "under_min_seconds"}
    assert data.splits == {"train": 2}


@pytest.mark.parametrize(
    ("option", "value", "said"),
    [
        ("--replace", "a", "PATTERN=>TEXT"),
        ("--replace", "a(?=b)=>c", "look-ahead"),
        ("--replace", r"a=>\1", "not RE2"),
        ("--alphabet", "z-a", "no range"),
    ],
)
def test_a_bad_rule_is_refused_before_any_work(tmp_path, option, value, said):
    table = write(tmp_path / "t.tsv", "a\tb\n")
    assert said in refusal("translation", tmp_path / "out", "--input", table, option, value, status=2)
