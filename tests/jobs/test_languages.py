"""Several languages in one run. SentencePiece and Transformers' tokenisers are the references."""

import ast
import collections
import json
import shutil

import numpy as np
import pytest
import sentencepiece
import tensorflow as tf
import transformers

import tpuprep
from beam_pipeline import AsrSettings, TranslationSettings
from tests import samples, stand_ins
from tests.helpers import command, first, opened, prepare, reasons, records, refusal, same_batches, write
from tests.loading import ONCE, READERS, real
from tests.samples import clips_table
from tpuprep import TpuprepError

CYRILLIC = str.maketrans("abcdefghijklmnopqrstuvwxyz", "".join(map(chr, range(0x430, 0x44A))))
SPELLINGS = {"fr": str.upper, "ru": lambda text: text.translate(CYRILLIC), "de": str.title}


def table(folder, language, numbers, name="train"):
    lines = [f"{samples.sentence(n)} {n}\t{SPELLINGS[language](samples.sentence(n))} {n}\n" for n in numbers]
    return write(folder / f"{language}/{name}.tsv", "".join(lines))


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    """900 pairs into one language and 100 into another, in buckets."""
    folder = tmp_path_factory.mktemp("two")
    for language, count in (("fr", 900), ("ru", 100)):
        table(folder, language, range(count))
        table(folder, language, range(2000, 2000 + count // 20), "test")
    inputs = ["--input", folder / "fr", "--input", folder / "ru", "--languages", "en-fr,en-ru"]
    return prepare("translation", folder / "out", *inputs, "--vocab-size", 200, "--buckets", 3)


def test_each_source_starts_with_one_token_for_the_language_of_its_target(two):
    reference = sentencepiece.SentencePieceProcessor(str(two.path / "vocab/target.model"))
    assert two.vocabulary("source") == two.vocabulary()
    assert two.vocabulary()[4:6] == ["<2fr>", "<2ru>"]
    assert two.languages("train") == {"en-fr": 900, "en-ru": 100}
    assert two.languages("test") == {"en-fr": 45, "en-ru": 5}
    for row in records(two.path):
        tag = reference.piece_to_id(f"<2{row['language_text'][3:]}>")
        assert row["source_ids"][row["source_mask"] == 1].tolist() == [tag, *reference.encode(row["source_text"]), 3]
        assert row["target_ids"][row["target_mask"] == 1].tolist() == [*reference.encode(row["target_text"]), 3]
        assert row["target_text"].isascii() == (row["language_text"] == "en-fr")
    assert "en-ru" in two.printed
    assert "en-ru" in (two.path / "report.html").read_text()
    assert two.manifest["format_version"] == 2
    assert command("verify", two.path)[0] == 0
    exec(json.loads(command("inspect", two.path, "--json")[1])["python"], {})


def test_serving_takes_the_language_and_no_text_can_spell_its_tag(two, tmp_path):
    raw = {"source": ["the cat", "<2fr> the cat"], "target_language": ["fr", "ru"]}
    ids = two.transform(raw)["source_ids"].numpy()
    assert ids[:, 0].tolist() == [4, 5]
    assert 4 not in ids[1]
    assert two.decode(ids[0], "source") == "<2fr> the cat"
    two.export(tmp_path / "served")
    serve = tf.saved_model.load(tmp_path / "served").signatures["serving_default"]
    np.testing.assert_array_equal(
        serve(**{name: tf.constant(values) for name, values in raw.items()})["source_ids"], ids
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match="fr, ru"):
        serve(source=tf.constant(["a"]), target_language=tf.constant(["de"]))
    for given, message in (({}, "needs its target_language"), ({"target_language": ["de"]}, "fr, ru")):
        with pytest.raises(tpuprep.UsageError, match=message):
            two.transform({"source": ["the cat"]} | given)


def drawn(batches):
    return collections.Counter(language.decode() for batch in batches for language in batch["language_text"])


@pytest.mark.parametrize("read", READERS)
def test_the_loader_draws_languages_by_weights_or_temperature(read, two):
    for options, share in (({}, 0.1), ({"temperature": 2}, 0.25), ({"weights": {"en-fr": 1, "en-ru": 4}}, 0.8)):
        counts = drawn(first(100, read(two, "train", 40, strings=True, **options)))
        assert counts["en-ru"] / 4000 == pytest.approx(share, abs=0.02)
    assert drawn(first(9, read(two, "train", 8, strings=True, weights={"en-fr": 0, "en-ru": 1}))) == {"en-ru": 72}


@pytest.mark.parametrize("read", READERS)
def test_drawing_resumes_exactly_and_hosts_share_it(read, two):
    options = {"strings": True, "temperature": 5, "host_count": 2}
    hosts = [first(45, read(two, "train", 24, host_index=host, **options)) for host in range(2)]
    same_batches(first(4, read(two, "train", 24, host_index=1, start_step=41, **options)), hosts[1][41:])
    assert [batch["source_ids"].shape for batch in hosts[0]] == [batch["source_ids"].shape for batch in hosts[1]]
    early = [
        row for host in hosts for batch in host[:20] for row in zip(batch["language_text"], batch["id"], strict=True)
    ]
    french = [row for row in early if row[0] == b"en-fr"]
    assert len(set(french)) == len(french) > 200
    assert drawn(hosts[0])["en-ru"] > 150 < drawn(hosts[1])["en-ru"]


@pytest.mark.parametrize("read", READERS)
def test_each_language_is_evaluated_by_itself(read, two):
    batches = list(read(two, "test", 4, languages="en-ru"))
    indices = [index for batch in batches for index in batch["index"] if index >= 0]
    assert len(batches) == two.steps("test", 4, languages="en-ru")
    assert len(set(indices)) == 5
    assert {two.references("test", "language_text")[index] for index in indices} == {"en-ru"}


def test_the_loader_names_mistakes(two, made):
    for data, options, message in (
        (two, {"languages": "en-de"}, "It has: en-fr, en-ru"),
        (two, {"weights": {"en-fr": 1}}, "one for each of: en-fr, en-ru"),
        (two, {"weights": {"en-fr": 0, "en-ru": 0}}, "at least one above 0"),
        (two, {"weights": {"en-fr": 1, "en-ru": 1}, "temperature": 2}, "Give one"),
        (two, {"temperature": 0}, "above 0"),
        (made("translation"), {"temperature": 5}, "use tpuprep.mix"),
    ):
        with pytest.raises(tpuprep.UsageError, match=message):
            data.dataset("train", 8, **options)


def test_an_append_adds_to_a_language_and_refuses_a_new_one(two, tmp_path):
    out = shutil.copytree(two.path, tmp_path / "out")
    more = ["--input", table(tmp_path, "ru", range(90, 130)), "--append"]
    data = prepare("translation", out, *more, "--languages", "en-ru")
    assert data.languages("train") == {"en-fr": 900, "en-ru": 130}
    assert command("verify", out)[0] == 0
    assert data.manifest["splits"]["train"]["languages"]["en-ru"]["examples"] == 130
    assert {row["source_ids"][0] for row in records(out) if row["language_text"] == "en-ru"} == {5}
    more[1] = table(tmp_path, "de", range(9))
    for given, message in ((["--languages", "en-de"], "takes only fr, ru"), ([], "--languages")):
        status, printed = command("translation", "--output", out, *more, *given)
        assert status == 2
        assert message in printed


def test_both_directions_stay_in_one_split_and_pack_by_language(tmp_path):
    inputs = [word for language in ("fr", "ru") for word in ("--input", table(tmp_path, language, range(60)))]
    options = ["--both-directions", "--holdout", "test=0.2", "--pack", "--tokenizer", "word"]
    data = prepare("translation", tmp_path / "out", *inputs, "--languages", "en-fr,en-ru", *options)
    held = {(row["language_text"], row["source_text"], row["target_text"]) for row in records(data.path, "test")}
    assert held == {("-".join(language.split("-")[::-1]), target, source) for language, source, target in held}
    assert set(data.languages("train")) == {"en-fr", "en-ru", "fr-en", "ru-en"}
    assert data.manifest["splits"]["train"]["inputs"] == 240 - len(held) < 240
    trained = {text for row in records(data.path) for text in row["source_text"].split("\n")}
    assert not trained & {source for _, source, _ in held}
    for row in records(data.path):
        tags = row["source_ids"][(row["source_positions"] == 0) & (row["source_mask"] == 1)]
        (language,) = set(row["language_text"].split("\n"))
        assert {data.vocabulary()[tag] for tag in tags} == {f"<2{language[3:]}>"}


@pytest.mark.long
@pytest.mark.parametrize("tokenizer", ["word", "char", "sentencepiece", "wordpiece"])
def test_reserved_tokens_stay_whole(tokenizer, tmp_path):
    lines = [f"{samples.sentence(n)}<sep>{samples.sentence(n + 1)}\t[noise] {samples.sentence(n)}\n" for n in range(50)]
    given = ["--input", write(tmp_path / "pairs.tsv", "".join(lines)), "--tokenizer", tokenizer]
    data = prepare("translation", tmp_path / "out", *given, "--reserved-tokens", "<sep>,[noise],<unused>")
    assert data.vocabulary("source")[4:7] == data.vocabulary()[4:7] == ["<sep>", "[noise]", "<unused>"]
    assert not set("".join(data.vocabulary("source")[7:] + data.vocabulary()[7:])) & set("<>[]")
    for row in records(data.path):
        assert (row["source_ids"] == 4).sum() == (row["target_ids"] == 5).sum() == 1
        assert data.decode(row["target_ids"]) == row["target_text"]
    assert 6 in data.transform({"source": ["the<unused>"]})["source_ids"][0]


def french_and_chinese(corpora, folder, *options):
    inputs = []
    for name, every in (("fra", 12), ("cmn", 60)):
        lines = (corpora / f"tatoeba/{name}.txt").read_text().splitlines(True)[::every]
        inputs += ["--input", write(folder / f"{name}.txt", "".join(lines))]
    data = prepare("translation", folder / "out", *inputs, "--languages", "en-fr,en-zh", "--max-length", 90, *options)
    return data, data.manifest["splits"]["train"]["languages"]["en-zh"]


def test_a_language_that_the_joint_figure_hides_has_its_own_figures_and_warning(corpora, tmp_path):
    data, figures = french_and_chinese(corpora, tmp_path, "--vocab-size", 500)
    chinese = [row["target_text"] for row in records(data.path) if row["language_text"] == "en-zh"]
    ids = sum(sentencepiece.SentencePieceProcessor(str(data.path / "vocab/target.model")).encode(chinese), [])
    assert (figures["examples"], figures["tokens"]["target"]) == (len(chinese), len(ids))
    assert figures["unknown_rate"]["target"] == pytest.approx(ids.count(1) / len(ids), abs=1e-6)
    assert data.manifest["splits"]["train"]["unknown_rate"]["target"] < 0.01 < 0.02 < ids.count(1) / len(ids)
    shown = data.printed.partition("of the target tokens in en-zh of train are unknown, most often ")[2].split(": ")[0]
    assert all(token in "".join(chinese) for token in ast.literal_eval(shown))


def test_a_balanced_vocabulary_spells_the_small_language_in_fewer_tokens(corpora, tmp_path):
    plain, balanced = (
        french_and_chinese(corpora, tmp_path / temperature, "--vocab-size", 2500, "--vocab-temperature", temperature)[1]
        for temperature in "15"
    )
    assert balanced["tokens"]["target"] < 0.9 * plain["tokens"]["target"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("make", "codes"),
    [
        (stand_ins.nllb, {"en": "eng_Latn", "fr": "fra_Latn", "de": "deu_Latn"}),
        (stand_ins.mbart, {"en": "en_XX", "fr": "fr_XX", "de": "de_DE"}),
        (stand_ins.m2m100, {"en": "en", "fr": "fr", "de": "de"}),
    ],
)
def test_a_models_own_tokens_for_languages_follow_each_row(make, codes, tmp_path):
    folder = make(
        tmp_path / "model",
        [spell(samples.sentence(n)) + " 012" for n in range(9) for spell in (str, str.upper, str.title)],
    )
    inputs = [word for language in ("fr", "de") for word in ("--input", table(tmp_path, language, range(3)))]
    data = prepare(
        "translation", tmp_path / "out", *inputs, "--model", folder, "--languages", "en-fr,en-de", "--both-directions"
    )
    (batch,) = data.numpy_iterator("train", 12, **ONCE, strings=True)
    for row, (language, source, target) in enumerate(
        zip(*(batch[f"{name}_text"] for name in ("language", "source", "target")), strict=True)
    ):
        sides = [codes[side] for side in language.decode().split("-")]
        reference = transformers.AutoTokenizer.from_pretrained(folder, src_lang=sides[0], tgt_lang=sides[1])
        wanted = reference(source.decode(), text_target=target.decode())
        assert batch["input_ids"][row][batch["attention_mask"][row] == 1].tolist() == wanted.input_ids
        assert real(batch["labels"])[row] == wanted["labels"]
        start = wanted["labels"][-1] if make is stand_ins.mbart else 2
        assert batch["decoder_input_ids"][row][: len(wanted["labels"])].tolist() == [start, *wanted["labels"][:-1]]
    assert sorted(data.decode(batch["labels"])) == sorted(data.references("train"))


def test_marian_is_told_the_target_language_before_the_source(tmp_path):
    folder = stand_ins.marian(tmp_path / "model", [samples.sentence(n) for n in range(20)], [">>fr<<", ">>de<<"])
    inputs = [
        word
        for language in ("fr", "de")
        for word in ("--input", write(tmp_path / f"{language}.tsv", "the cat\ta dog\nred\tsmall bird\n"))
    ]
    data = prepare("translation", tmp_path / "out", *inputs, "--model", folder, "--languages", "en-fr,en-de")
    reference = transformers.AutoTokenizer.from_pretrained(folder)
    for row in records(data.path):
        wanted = reference(f">>{row['language_text'][3:]}<< {row['source_text']}").input_ids
        assert row["source_ids"][row["source_mask"] == 1].tolist() == wanted


def test_speech_takes_a_language_for_each_input_or_from_a_column(tmp_path):
    folder = stand_ins.whisper(tmp_path / "model", seconds=1)
    rows = [(0.5, "a cat", "fr"), (0.6, "a dog", "de"), (0.7, "the cat", "de"), (0.8, "a cat", "")]
    tables = [clips_table(tmp_path / name, rows, "path,text,locale") for name in ("one", "two")]
    data = prepare("asr", tmp_path / "a", "--input", tables[0], "--language-column", "locale", "--max-reject-rate", 1)
    assert data.languages("train") == {"de": 2, "fr": 1}
    assert reasons(data.path) == {"3.wav": "unknown_language"}
    data = prepare(
        "asr", tmp_path / "b", "--input", tables[0], "--input", tables[1], "--languages", "fr,de", "--model", folder
    )
    assert data.languages("train") == {"de": 4, "fr": 4}
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for row in records(data.path):
        assert row["target_ids"][0] == tokenizer.convert_tokens_to_ids(f"<|{row['language_text']}|>")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"languages": ["en-fr", "en-de", "en-ru"]}, "names 3, and there are 2 inputs"),
        ({"languages": ["fr", "de"]}, "as in en-fr"),
        ({"both_directions": True}, "needs to know the languages"),
        ({"languages": ["en-fr"], "reserved_tokens": ["<2fr>"]}, "Leave it out of --reserved-tokens"),
        ({"reserved_tokens": ["a b"]}, "without spaces"),
        ({"languages": ["en-fr", "en-de"], "model": "t5"}, "use tpuprep.mix"),
        ({"languages": ["en-fr", "en-xx"], "model": "nllb"}, "--languages xx is no language"),
    ],
)
def test_what_cannot_be_meant_is_refused(options, message, tmp_path):
    if "model" in options:
        options = options | {"model": getattr(stand_ins, options["model"])(tmp_path / "model")}
    with pytest.raises(TpuprepError, match=message):
        opened(TranslationSettings(input=[table(tmp_path, language, range(9)) for language in ("fr", "de")], **options))


def test_languages_that_contradict_the_columns_or_each_other_are_refused(tmp_path):
    rows = "".join(json.dumps({"translation": {"en": samples.sentence(n), "fr": "LE CHAT"}}) + "\n" for n in range(9))
    given = ["--input", write(tmp_path / "pairs.jsonl", rows), "--languages", "fr-en"]
    assert "--source-column" in refusal("translation", tmp_path / "out", *given)
    with pytest.raises(TpuprepError, match="a row has one language"):
        AsrSettings(languages=["en"], language_column="locale")
