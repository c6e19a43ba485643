import numpy as np
import pytest
import soundfile

from tests import samples
from tests.helpers import assert_same_records, by_id, prepare, reasons, records, refusal, rejects, tone, write
from tests.references import librosa_logmel


@pytest.fixture(scope="module")
def libri(corpora, tmp_path_factory):
    options = ["--input", corpora / "LibriSpeech", "--buckets", 8, "--normalize", "corpus"]
    return prepare("asr", tmp_path_factory.mktemp("libri"), *options)


@pytest.mark.long
def test_librispeech_in_eight_buckets(libri):
    assert libri.splits == {"train": 118, "test-clean": 4}
    assert len(libri.manifest["buckets"]) == 8
    rows = records(libri.path)
    real = sum(row["spectrogram_length"] for row in rows) / sum(len(row["spectrogram"]) for row in rows)
    assert real >= 0.9
    assert libri.manifest["splits"]["train"]["real_share"]["spectrogram"] == pytest.approx(real, abs=1e-4)
    assert all(libri.decode(row["target_ids"]) == row["target_text"] for row in rows)
    assert max(row["target_length"] for row in rows) == libri.manifest["settings"]["max_length"]


def test_corpus_statistics_are_numpys_over_the_real_training_frames(libri, corpora):
    paths = {path.stem: path for path in corpora.glob("LibriSpeech/**/*.flac")}
    plain = {name: librosa_logmel(soundfile.read(path)[0]) for name, path in paths.items()}
    frames = np.concatenate([plain[name] for name in by_id(libri.path)])
    for split in libri.splits:
        for name, row in by_id(libri.path, split).items():
            length = row["spectrogram_length"]
            np.testing.assert_allclose(
                row["spectrogram"][:length], (plain[name] - frames.mean(0)) / frames.std(0), atol=1e-3
            )
            assert not row["spectrogram"][length:].any()
    served = libri.transform({"waveform": [soundfile.read(paths[name])[0]]})["spectrogram"][0]
    np.testing.assert_allclose(served[: len(row["spectrogram"])], row["spectrogram"], atol=1e-5)


@pytest.mark.parametrize(
    ("folder", "splits", "name", "text"),
    [
        ("ljspeech", {"train": 8}, "LJ001-0007", '"forty-two line Bible" of about fourteen fifty-five'),
        (
            "common_voice",
            {"train": 3, "validation": 2, "test": 2},
            "clips/common_voice_en_20009651.mp3",
            '"It just didn\'t seem fair."',
        ),
        ("kaldi_wenet", {"train": 2}, "test/resources/dataset/aishell-BAC009S0724W0121", "广州市房地产中介协会分析"),
    ],
)
def test_real_corpora_need_no_format(folder, splits, name, text, corpora, tmp_path):
    data = prepare("asr", tmp_path, "--input", corpora / folder)
    assert data.splits == splits
    assert not rejects(tmp_path)
    assert text in data.decode(by_id(tmp_path)[name]["target_ids"])


def test_kaldi_pipes_gets_its_message(corpora, tmp_path):
    message = refusal("asr", tmp_path, "--input", corpora / "kaldi_pipes")
    assert "wav.scp:1" in message
    assert "never runs one" in message


def test_every_hard_manifest_has_its_expected_result(hard, tmp_path):
    names = {"quotes": "quotes.tsv", "excel": "excel.csv", "train": "too_fast.jsonl"}
    options = [word for split, name in names.items() for word in ("--input", f"{split}={hard}/asr/{name}")]
    data = prepare("asr", tmp_path, *options, "--max-reject-rate", 0.5)
    assert sorted(data.references("quotes")) == ['"open', "three", "two"]
    assert sorted(data.references("excel")) == ["007", "NA; no", "null"]
    assert data.references("train") == ["ok"]
    assert reasons(tmp_path) == {"too_fast.jsonl:2": "ctc_unalignable"}


def test_the_hard_mp3_is_decoded_whole(hard, tmp_path):
    if not (mp3 := hard / "asr/no_length_header.mp3").exists():
        pytest.skip("making this case needs the ffmpeg program; test_audio.py makes its like without")
    prepare("asr", tmp_path / "out", "--input", write(tmp_path / "t.tsv", f"{mp3}\tnoise\n"))
    assert 398 <= records(tmp_path / "out")[0]["spectrogram_length"] < 420


def test_unusable_audio_and_evaluation_reach_no_statistic(tmp_path):
    for number in range(4):
        write(tmp_path / f"{number}.wav", samples.voice(number, 0.5))
    write(tmp_path / "nan.wav", np.r_[tone(2), np.nan], subtype="FLOAT")
    good = "0.wav\ta\n1.wav\tb\n2.wav\tc\n"
    options = ["--normalize", "corpus", "--max-reject-rate", 0.5]
    clean = prepare(
        "asr", tmp_path / "clean", "--input", write(tmp_path / "good.tsv", good), *options, "--local-workers", 1
    )
    mixed = [
        "--input",
        write(tmp_path / "mixed.tsv", good + "nan.wav\tzzz\n"),
        "--input",
        f"test={write(tmp_path / 'test.tsv', '3.wav' + chr(9) + 'q')}",
    ]
    data = prepare("asr", tmp_path / "mixed", *mixed, *options)
    assert data.vocabulary() == clean.vocabulary() == ["<pad>", "<unk>", "<s>", "</s>", "a", "b", "c"]
    for name, row in by_id(clean.path).items():
        np.testing.assert_allclose(by_id(data.path)[name]["spectrogram"], row["spectrogram"], atol=1e-5)


def test_ctc_counts_repeats_and_subsampling_and_long_audio_is_never_cut(tmp_path):
    write(tmp_path / "8.wav", tone(0.1))
    write(tmp_path / "long.wav", tone(1.5))
    table = write(tmp_path / "t.csv", "key,path,text\nfits,8.wav,abcd\nrepeats,8.wav,abbc\nlong,long.wav,a\n")
    options = ["--input", table, "--max-seconds", 1, "--subsampling", 2, "--max-reject-rate", 0.5]
    assert reasons(prepare("asr", tmp_path / "ctc", *options).path) == {
        "repeats": "ctc_unalignable",
        "long": "too_long",
    }

    data = prepare("asr", tmp_path / "attention", *options, "--no-ctc")
    batch = next(data.numpy_iterator("train", 1, shuffle=False))
    assert reasons(data.path) == {"long": "too_long"}
    assert batch["target_ids"][0, -1] == 3
    assert batch["decoder_input_ids"][0].tolist() == [2, *batch["target_ids"][0, :-1]]
    assert "--max-seconds 1.5" in refusal("asr", tmp_path / "stop", *options, "--input", f"test={table}")


def test_speakers_and_transcripts_in_two_splits_are_counted(tmp_path):
    write(tmp_path / "a.wav", tone(0.3))
    rows = "path,text,speaker,split\na.wav,hi,ann,train\na.wav,yo,bob,train\na.wav,hi ,bob,dev\na.wav,yo,cy,dev\n"
    data = prepare("asr", tmp_path / "out", "--input", write(tmp_path / "t.csv", rows))
    assert data.splits == {"train": 2, "validation": 2}
    assert "1 speakers, 2 transcripts" in data.printed


def test_a_trained_tokeniser_sets_the_length_and_workers_change_nothing(made):
    one, two = (
        made("asr", "--tokenizer", "sentencepiece", "--normalize", "corpus", "--local-workers", n) for n in (1, 2)
    )
    assert_same_records(one.path, two.path, tolerance=1e-5)
    rows = records(one.path) + records(one.path, "test")
    assert max(row["target_length"] for row in rows) == len(rows[0]["target_ids"])


def test_the_longest_clip_of_librispeech_fits_by_default(tmp_path):
    for split, seconds in (("train-clean-100", 1), ("dev-other", 35.2)):
        write(tmp_path / f"in/{split}/1/2/1-2-0000.flac", tone(seconds))
        write(tmp_path / f"in/{split}/1/2/1-2.trans.txt", "1-2-0000 A CAT\n")
    data = prepare("asr", tmp_path / "out", "--input", tmp_path / "in")
    assert data.splits == {"train": 1, "dev-other": 1}
    assert data.manifest["settings"]["max_seconds"] == 35.2
