"""`--store compact`, held against the same corpus with its features stored whole."""

import shutil

import numpy as np
import pytest

import tpuprep
from tests import samples
from tests.changing import assert_catalog_is_true, done
from tests.helpers import command, first, prepare, refusal, same_batches, tone, write

ONCE = {"shuffle": False, "repeat": False, "drop_remainder": False, "strings": True}
CASES = {
    "whisper": ("asr", "--features", "whisper", "--max-seconds", 5),
    "buckets": ("asr", "--buckets", 3),
    "stft": ("keywords",),
    "two clips": ("speech-pairs",),
}


@pytest.mark.parametrize("way", ["numpy_iterator", "grain_dataset"])
@pytest.mark.parametrize("case", CASES)
def test_every_loader_restores_the_padded_batch_as_16_bits_round_it(case, way, made):
    whole, compact = made(*CASES[case]), made(*CASES[case], "--store", "compact")
    for split in whole.splits:
        expected = [
            batch | {n: v.astype(np.float16).astype(np.float32) for n, v in batch.items() if n.endswith("spectrogram")}
            for batch in whole.numpy_iterator(split, 4, **ONCE)
        ]
        same_batches(getattr(compact, way)(split, 4, **ONCE), expected)


def test_whisper_s_features_come_back_within_2e_3(made):
    whole, compact = (made(*CASES["whisper"], *more).source("train") for more in ((), ("--store", "compact")))
    assert compact[3].keys() == whole[3].keys()
    assert 0 < np.abs(compact[3]["spectrogram"] - whole[3]["spectrogram"]).max() < 2e-3


def test_a_record_takes_two_bytes_for_each_real_value(made):
    data = made(*CASES["whisper"], "--store", "compact")
    real = 2 * 80 * sum(data.table("train")["frames"].to_pylist())
    assert real < sum(shard["bytes"] for shard in data.manifest["splits"]["train"]["shards"]) < 1.05 * real
    assert data.manifest["format_version"] == 3
    assert command("verify", data.path)[0] == 0
    assert "float16" in command("inspect", data.path)[1]


def test_the_summary_suggests_it_only_where_it_saves_much(made):
    assert "With --store compact, these 6.4 MB would be about 6" in made(*CASES["whisper"]).printed
    assert "compact" not in made("keywords").printed
    assert "With --store compact" not in made(*CASES["whisper"], "--store", "compact").printed


def test_masks_and_hosts_are_those_of_whole_features(made):
    whole, compact = (made(*CASES["buckets"], *more) for more in ((), ("--store", "compact")))
    options = {"spec_augment": "SM", "shuffle": False, "host_index": 1, "host_count": 2}
    same_batches(*(first(5, data.numpy_iterator("train", 4, **options)) for data in (compact, whole)), tolerance=1e-2)
    same_batches(*(data.numpy_iterator("test", 16, host_index=3, host_count=4) for data in (compact, whole)), 1e-2)


def test_it_goes_through_removing_appending_and_a_subset(made, tmp_path):
    original = made(*CASES["buckets"], "--store", "compact")
    out = shutil.copytree(original.path, tmp_path / "out")
    done("remove", out, "--where", "seconds < 0.7")
    prepare("asr", out, "--input", samples.clips_table(tmp_path / "more", [(0.9, "a cat")]), "--append")
    done("subset", out, "--where", "split = 'train'", "--output", tmp_path / "some")
    assert_catalog_is_true(out)
    before, after = ({row["id"]: row for row in d.source("train")} for d in (original, tpuprep.load(tmp_path / "some")))
    assert after.pop(b"0.wav")["spectrogram_length"] == 88
    assert 10 < len(after) < len(before)
    for name, row in after.items():
        np.testing.assert_array_equal(row["spectrogram"], before[name]["spectrogram"])


def test_values_past_16_bits_stop_the_run(tmp_path):
    write(tmp_path / "in/a/loud.wav", tone() * 5000, subtype="FLOAT")
    write(tmp_path / "in/b/quiet.wav", tone())
    message = refusal("keywords", tmp_path / "out", "--input", tmp_path / "in", "--store", "compact")
    assert "loud.wav: its features go past 65,504" in message
