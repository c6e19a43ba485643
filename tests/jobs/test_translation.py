import collections
import gzip

import numpy as np
import pytest
import tensorflow as tf
import tokenizers

import tpuprep
from tests import samples
from tests.helpers import assert_same_records, by_id, prepare, reasons, records, refusal, rejects, write
from tests.references import normalised

SPECIALS = ["<pad>", "<unk>", "<s>", "</s>"]


def decoded_pairs(data, split="train"):
    batches = data.numpy_iterator(split, 512, shuffle=False, repeat=False, drop_remainder=False, strings=True)
    return {
        name.decode(): pair
        for batch in batches
        for name, *pair in zip(
            batch["id"], data.decode(batch["source_ids"], "source"), data.decode(batch["target_ids"]), strict=True
        )
        if name
    }


def by_frequency(sentences):
    counts = collections.Counter(word for sentence in sentences for word in normalised(sentence).split())
    return sorted(counts, key=lambda word: (-counts[word], word.encode()))


@pytest.mark.parametrize(
    ("name", "count", "options"), [("fra", 76_038, []), ("cmn", 29_155, ["--target-tokenizer", "char"])]
)
def test_tatoeba_decodes_back_and_its_words_equal_an_independent_count(name, count, options, corpora, tmp_path):
    path = corpora / f"tatoeba/{name}.txt"
    pairs = [line.split("\t")[:2] for line in path.read_text(encoding="utf-8-sig").split("\n") if line]
    data = prepare("translation", tmp_path, "--input", path, "--vocab-size", 99_000, "--max-length", 64, *options)
    assert len(pairs) == count == data.splits["train"]
    assert not rejects(tmp_path)
    assert decoded_pairs(data) == {
        f"{name}.txt:{line}": list(map(normalised, pair)) for line, pair in enumerate(pairs, 1)
    }
    assert data.vocabulary("source") == SPECIALS + by_frequency(source for source, _ in pairs)


def test_ntrex_on_one_worker_and_two(corpora, tmp_path):
    paths = [corpora / f"ntrex/newstest2019-{name}.txt" for name in ("src.eng", "ref.rus")]
    options = ["--input", paths[0], "--target", paths[1], "--num-shards", 4]
    one, two = (prepare("translation", tmp_path / str(n), *options, "--local-workers", n) for n in (1, 2))
    sides = [path.read_bytes().decode().split("\r\n")[:1997] for path in paths]
    assert one.vocabulary("target") == two.vocabulary("target") == SPECIALS + by_frequency(sides[1])
    assert_same_records(one.path, two.path)
    assert sorted(decoded_pairs(two).values()) == sorted(
        list(map(normalised, pair)) for pair in zip(*sides, strict=True)
    )
    assert sorted(two.references("train")) == sorted(sides[1])


def test_tmx_with_trained_vocabularies(corpora, tmp_path):
    options = ["--source-tokenizer", "wordpiece", "--target-tokenizer", "sentencepiece", "--max-length", 256]
    data = prepare("translation", tmp_path, "--input", next(corpora.glob("tmx/*.tmx")), *options)
    rows = by_id(tmp_path)
    assert len(rows) == 56
    assert (tmp_path / "vocab/target.model").exists()
    assert decoded_pairs(data) == {
        name: [normalised(row["source_text"]), normalised(row["target_text"])] for name, row in rows.items()
    }
    assert rows["overview--52nSOS_overview.tmx:4"]["target_text"] == "主要機能"


def test_bert_ids_through_the_whole_pipeline(corpora, hub, tmp_path):
    model = "google-bert/bert-base-multilingual-cased"
    paths = [corpora / f"ntrex/newstest2019-{name}.txt" for name in ("src.eng", "ref.zho-CN")]
    vocab = hub(model, "vocab.txt")
    prepare(
        "translation",
        tmp_path,
        "--input",
        paths[0],
        "--target",
        paths[1],
        "--source-vocab",
        vocab,
        "--target-vocab",
        vocab,
        "--max-length",
        256,
    )
    reference, rows = tokenizers.Tokenizer.from_file(str(hub(model, "tokenizer.json"))), records(tmp_path)
    assert len(rows) == 1997
    for row in rows:
        source, target = (reference.encode(row[f"{side}_text"]).ids for side in ("source", "target"))
        assert row["source_ids"][row["source_mask"] == 1].tolist() == source
        assert row["decoder_input_ids"][row["target_mask"] == 1].tolist() == target[:-1]
        assert row["target_ids"][row["target_mask"] == 1].tolist() == target[1:]


def test_two_workers_share_a_bert_graph_on_many_batches(corpora, hub, tmp_path):
    """On TensorFlow's single-threaded executor, this deadlocks."""
    options = ["--source-vocab", hub("google-bert/bert-base-uncased", "vocab.txt"), "--max-length", 10, "--truncate"]
    data = prepare("translation", tmp_path, "--input", corpora / "tatoeba/fra.txt", *options, "--local-workers", 2)
    assert data.splits == {"train": 76_038}


def test_every_hard_text_has_its_expected_result(hard, tmp_path):
    text, options = hard / "text", []
    for name in ("cr", "separators", "blank"):
        options += ["--input", text / f"{name}.src", "--target", text / f"{name}.tgt"]
    data = prepare("translation", tmp_path / "lines", *options, "--max-reject-rate", 0.2)
    assert decoded_pairs(data) == {
        "cr.src:1": ["a b", "A"],
        "cr.src:2": ["c", "C"],
        "cr.src:3": ["d", "D E"],
        "separators.src:1": ["a b", "A"],
        "separators.src:2": ["c d e", "C"],
        "blank.src:1": ["a", "A"],
        "blank.src:3": ["c", "C"],
    }
    assert reasons(data.path) == {"blank.src:2": "empty_text"}

    message = refusal("translation", tmp_path / "u", "--input", text / "unequal.src", "--target", text / "unequal.tgt")
    assert "unequal.src has 2 lines" in message
    assert "unequal.tgt has 3" in message
    assert "unequal.tgt:2 is blank" in message
    assert "--encoding" in refusal("translation", tmp_path / "c", "--input", text / "cp1252.tsv")

    options = [
        word for name in ("specials", "accents", "utf16", "cp1252") for word in ("--input", text / f"{name}.tsv")
    ]
    data = prepare("translation", tmp_path / "tables", *options, "--encoding-of", f"{text}/cp1252.tsv=cp1252")
    assert data.vocabulary("source") == [*SPECIALS, "caf\u00e9", "tea", "x"]
    assert decoded_pairs(data)["utf16.tsv:1"] == decoded_pairs(data)["cp1252.tsv:1"] == ["tea", "th\u00e9"]
    row = by_id(data.path)["specials.tsv:1"]
    assert row["source_ids"][:5].tolist() == [1, 6, 1, 3, 0]
    assert row["target_ids"][0] == 1


def test_the_stored_features_of_a_pair(tmp_path):
    table = write(tmp_path / "t.tsv", "B a, a\tx  y\nb c\ty\n")
    options = [
        "--max-length",
        6,
        "--lowercase",
        "--split-punctuation",
        "--shared-vocab",
        "--min-count",
        2,
        "--vocab-size",
        6,
    ]
    data = prepare("translation", tmp_path / "out", "--input", table, *options, "--one-hot", "stored")
    assert data.vocabulary("source") == data.vocabulary("target") == [*SPECIALS, "a", "b"]
    row = {name: np.asarray(value).tolist() for name, value in by_id(data.path)["t.tsv:1"].items()}
    assert row == {
        "id": "t.tsv:1",
        "source_text": "B a, a",
        "target_text": "x  y",
        "source_ids": [5, 4, 1, 4, 3, 0],
        "source_mask": [1, 1, 1, 1, 1, 0],
        "target_ids": [1, 1, 3, 0, 0, 0],
        "target_mask": [1, 1, 1, 0, 0, 0],
        "decoder_input_ids": [2, 1, 1, 0, 0, 0],
        "target_one_hot": np.eye(6)[[1, 1, 3, 0, 0, 0]].tolist(),
    }
    assert data.manifest["splits"]["train"]["unknown_rate"] == {"source": pytest.approx(2 / 6, abs=1e-5), "target": 1.0}


def test_one_hot_on_load_equals_stored(made):
    stored = next(made("translation", "--max-length", 12, "--one-hot", "stored").numpy_iterator("test", 8))
    data = made("translation", "--max-length", 12)
    assert "target_one_hot" not in next(data.numpy_iterator("test", 8))
    np.testing.assert_array_equal(
        next(data.numpy_iterator("test", 8, one_hot=True))["target_one_hot"], stored["target_one_hot"]
    )
    np.testing.assert_array_equal(
        tpuprep.one_hot(stored["target_ids"], len(data.vocabulary())), stored["target_one_hot"]
    )


def test_absurd_one_hots_are_refused_with_their_size(tmp_path):
    words = write(tmp_path / "words.txt", "".join(f"w{n}\n" for n in range(31_996)))
    options = ["--input", write(tmp_path / "t.tsv", "a\tw1\n"), "--target-vocab", words]
    assert "128 x 32,000 floats, 16 MB" in refusal("translation", tmp_path / "out", *options, "--one-hot", "stored")
    with pytest.raises(tpuprep.UsageError, match="1,024 x 128 x 32,000, which is 17 GB"):
        prepare("translation", tmp_path / "out", *options).dataset("train", 1024, one_hot=True)


def test_lengths_are_filtered_in_train_and_never_silently_in_evaluation(tmp_path):
    train = write(tmp_path / "train.tsv", "a b c\tx\na b c long\tx\na\tx\n")
    test = write(tmp_path / "test.tsv", "a\tx\na\tx x x x x x\na\tx x x x\n")
    options = ["--input", train, "--input", f"test={test}", "--max-length", 4]
    message = refusal("translation", tmp_path / "out", *options)
    assert "test.tsv:2" in message
    assert "--max-length 7" in message
    assert "--filter-eval" in message

    data = prepare("translation", tmp_path / "out", *options, "--filter-eval")
    assert reasons(data.path) == dict.fromkeys(["train.tsv:2", "test.tsv:2", "test.tsv:3"], "too_long")
    assert "long" not in data.vocabulary("source")
    assert "test lost 2 of 3" in data.printed

    data = prepare("translation", tmp_path / "cut", "--input", train, "--max-length", 4, "--truncate")
    assert decoded_pairs(data)["train.tsv:2"] == ["a b c", "x"]
    assert data.manifest["splits"]["train"]["shortened"] == 1
    assert by_id(data.path)["train.tsv:2"]["source_ids"][-1] == 3


def test_the_default_length_counts_towards_the_reject_rate(tmp_path):
    assert "1 too_long" in refusal(
        "translation", tmp_path / "out", "--input", write(tmp_path / "t.tsv", f"a\tb\n{'a ' * 200}\tb\n")
    )


def test_cleaning_touches_only_train_and_leaks_are_always_counted(tmp_path):
    train = write(tmp_path / "a/t.tsv", "one\tun\none \tun\none\tune\ntwo\tdeux\nsix\ta very long way to say six\n")
    options = [
        "--input",
        train,
        "--input",
        f"test={write(tmp_path / 'b/t.tsv', 'two' + chr(9) + 'a lopsided twin' + chr(10))}",
    ]
    data = prepare("translation", tmp_path / "kept", *options)
    assert data.manifest["leaks"] == {"pairs": 1}
    assert "--drop-leaks" in data.printed
    assert "lopsided" not in data.vocabulary()

    data = prepare("translation", tmp_path / "clean", *options, "--dedupe", "--drop-leaks", "--max-length-ratio", 3)
    assert reasons(data.path) == {"a/t.tsv:2": "duplicate", "a/t.tsv:4": "leak", "a/t.tsv:5": "length_ratio"}
    assert list(by_id(data.path, "test")) == ["b/t.tsv:1"]


def test_a_holdout_keeps_a_source_in_one_split_as_the_corpus_grows(tmp_path):
    held = []
    for count in (300, 600):
        lines = "".join(f"{samples.sentence(n % 200 if n < 300 else n)}\tt{n}\n" for n in range(count))
        table = write(tmp_path / f"{count}.tsv.gz", gzip.compress(lines.encode()))
        data = prepare("translation", tmp_path / str(count), "--input", table, "--holdout", "test=0.2")
        held.append(set(data.references("test", "source_text")))
        assert not held[-1] & set(data.references("train", "source_text"))
        assert 0.1 < data.splits["test"] / count < 0.3
    assert held[0] < held[1]


def test_word_warns_of_a_script_without_spaces(tmp_path):
    data = prepare(
        "translation", tmp_path / "out", "--input", write(tmp_path / "t.tsv", "I am happy.\t我很高兴见到你。\n")
    )
    assert "--target-tokenizer sentencepiece" in data.printed
    assert "--source-tokenizer" not in data.printed


def test_setting_a_seed_spoils_neither_a_loaded_graph_nor_the_next_run(tmp_path):
    arguments = [*samples.arguments("translation", tmp_path / "in"), "--tokenizer", "sentencepiece"]
    first = prepare("translation", tmp_path / "first", *arguments, "--sentencepiece-type", "bpe")
    ids = first.transform({"source": ["the red cat"]})["source_ids"]
    tf.random.set_seed(None)
    np.testing.assert_array_equal(first.transform({"source": ["the red cat"]})["source_ids"], ids)
    assert_same_records(
        prepare("translation", tmp_path / "next", *arguments, "--sentencepiece-type", "bpe").path, first.path
    )
