import itertools

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import beam_pipeline
import tpuprep
from beam_pipeline.jobs.buckets import choose_buckets
from beam_pipeline.jobs.packing import SIDES, Packer, check_packable
from tests import samples
from tests.helpers import by_id, prepare, records

LENGTH, PAD = 8, 9

SCHEMA = {
    "id": {"role": "id"},
    "decoder_input_ids": {"role": "tokens", "extent": "target_mask", "padding": PAD},
    **{f"{side}_ids": {"role": "tokens", "extent": f"{side}_mask", "padding": PAD} for side in SIDES},
    **{
        f"{side}_{role}": {"role": role, "extent": f"{side}_mask", "padding": 0}
        for side in SIDES
        for role in ("mask", "segment_ids", "positions")
    },
}


def padded(rows, fill):
    return np.array([row + [fill] * (LENGTH - len(row)) for row in rows])


@given(st.lists(st.tuples(st.integers(1, LENGTH), st.integers(1, LENGTH)), min_size=1, max_size=90), st.integers(1, 40))
def test_no_pair_is_lost_split_or_repeated(lengths, batch_size):
    pairs = {
        str(n): ([100 * n + 10 + i for i in range(s)], [100 * n + 50 + i for i in range(t)])
        for n, (s, t) in enumerate(lengths)
    }
    packer, outputs = Packer(SCHEMA), []
    for start in range(0, len(pairs), batch_size):
        names = list(pairs)[start : start + batch_size]
        features = {
            "id": pa.chunked_array([names]),
            "decoder_input_ids": padded([[2, *pairs[n][1][:-1]] for n in names], PAD),
        }
        for place, side in enumerate(("source", "target")):
            features[f"{side}_ids"] = padded([pairs[name][place] for name in names], PAD)
            features[f"{side}_mask"] = padded([[1] * len(pairs[name][place]) for name in names], 0)
        outputs.append(packer.add(features))
    seen = []
    for packed in filter(None, [*outputs, packer.finish()]):
        for row, joined in enumerate(packed["id"].to_pylist()):
            seen += (names := joined.split("\n"))
            for place, side in enumerate(("source", "target")):
                row_pairs = [pairs[name][place] for name in names]
                expected = {
                    "ids": (sum(row_pairs, []), PAD),
                    "mask": ([1] * sum(map(len, row_pairs)), 0),
                    "segment_ids": ([n for n, ids in enumerate(row_pairs, 1) for _ in ids], 0),
                    "positions": ([n for ids in row_pairs for n in range(len(ids))], 0),
                }
                for name, (values, fill) in expected.items():
                    assert packed[f"{side}_{name}"][row].tolist() == padded([values], fill)[0].tolist()
            shifted = sum(([2, *pairs[name][1][:-1]] for name in names), [])
            assert packed["decoder_input_ids"][row].tolist() == padded([shifted], PAD)[0].tolist()
    assert sorted(seen) == sorted(pairs)


def test_packed_records_hold_the_unpacked_ones_and_evaluation_has_the_same_features(made):
    plain, data = (
        made("translation", "--max-length", 12),
        made("translation", "--max-length", 12, "--pack", "--one-hot", "stored"),
    )
    pairs, rows = by_id(plain.path), records(data.path)
    assert len(rows) < len(pairs) == data.manifest["splits"]["train"]["inputs"]
    for row in rows:
        np.testing.assert_array_equal(row["target_one_hot"].argmax(1), row["target_ids"])
        for segment, name in enumerate(row["id"].split("\n"), 1):
            pair = pairs.pop(name)
            for feature, side in (("source_ids", "source"), ("target_ids", "target"), ("decoder_input_ids", "target")):
                assert (
                    row[feature][row[f"{side}_segment_ids"] == segment].tolist()
                    == pair[feature][pair[f"{side}_mask"] == 1].tolist()
                )
    assert not pairs
    alone = records(data.path, "test")
    assert len(alone) == plain.splits["test"]
    assert alone[0].keys() == rows[0].keys()
    served = data.transform({"source": [alone[0]["source_text"]]})
    for name in ("source_segment_ids", "source_positions"):
        np.testing.assert_array_equal(served[name][0], alone[0][name])


def test_packed_tatoeba_is_nearly_all_real_tokens(corpora, tmp_path):
    data = prepare("translation", tmp_path, "--input", corpora / "tatoeba/fra.txt", "--pack")
    rows = records(tmp_path)
    real = np.mean([row["target_mask"] for row in rows])
    assert real >= 0.95
    assert data.manifest["splits"]["train"]["real_share"]["target_ids"] == pytest.approx(real, abs=1e-4)
    assert sum(row["target_segment_ids"].max() for row in rows) == 76_038


@given(st.dictionaries(st.integers(1, 12), st.integers(1, 50), min_size=1), st.integers(1, 4))
def test_buckets_leave_the_least_padding_that_any_choice_could(lengths, count):
    def slots(ends):
        return sum(n * min(end for end in ends if end >= length) for length, n in lengths.items())

    chosen = choose_buckets(lengths, count, 12)
    assert len(chosen) <= count
    assert chosen[-1] == 12
    assert chosen == sorted(set(chosen))
    assert slots(chosen) == min(slots((*ends, 12)) for ends in itertools.combinations(range(1, 12), count - 1))


def with_weights(features):
    return {
        "target_weights": tf.cast(features["target_ids"], tf.float32) / 2,
        "source_is_odd": features["source_ids"] % 2 > 0,
    }


def test_a_feature_of_the_user_is_packed_with_its_tokens_beside_a_prefix_in_both_directions(tmp_path):
    settings = {"languages": "en-fr", "both_directions": True, "source_prefix": "say: ", "tokenizer": "word"}
    corpus = samples.arguments("translation", tmp_path / "in")[1]
    settings |= {"input": corpus, "pack": True, "max_length": 32, "preprocessing_fn": with_weights}
    manifest = beam_pipeline.run(beam_pipeline.TranslationSettings(output=tmp_path / "out", **settings))
    rows, prefix = records(tmp_path / "out"), tpuprep.load(tmp_path / "out").vocabulary("source").index("say:")
    assert max(row["target_segment_ids"].max() for row in rows) > 2
    for row in rows:
        assert row["target_weights"].tolist() == (row["target_ids"] / 2).tolist()
        assert row["source_is_odd"].tolist() == (row["source_ids"] % 2).tolist()
        assert set(row["source_ids"][row["source_positions"] == 1]) == {prefix}
    assert {row["language_text"].split()[0] for row in rows} == {"en-fr", "fr-en"}
    assert any("both directions" in warning for warning in manifest["warnings"])


@pytest.mark.parametrize(("name", "shape"), [("target_count", []), ("weights", [32]), ("source_half", [16])])
def test_a_feature_that_is_not_one_for_each_token_cannot_be_packed(name, shape):
    with pytest.raises(tpuprep.TpuprepError, match=f"--pack cannot store {name}"):
        check_packable({name: {"dtype": "float32", "shape": shape}}, 32)
