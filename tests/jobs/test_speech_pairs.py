import numpy as np
import soundfile

from tests import samples
from tests.helpers import by_id, prepare, reasons, tone, write
from tests.references import librosa_logmel


def test_a_folder_pair_loads_as_static_batches_of_thirty(made):
    data = made("speech-pairs")
    assert data.splits == {"train": 30, "test": 10}
    dataset = data.dataset("train", 30)
    assert (
        dataset.element_spec["source_spectrogram"].shape
        == dataset.element_spec["decoder_input_spectrogram"].shape
        == (30, 48, 80)
    )
    for name, row in by_id(data.path).items():
        for side, path in (("source", f"from/{name}"), ("target", f"to/{name[:-4]}.flac")):
            expected = librosa_logmel(soundfile.read(made.root / "speech-pairs" / path)[0])
            np.testing.assert_allclose(row[f"{side}_spectrogram"][: row[f"{side}_length"]], expected, atol=1e-3)

    batch = next(dataset.as_numpy_iterator())
    assert not batch["decoder_input_spectrogram"][:, 0].any()
    np.testing.assert_array_equal(batch["decoder_input_spectrogram"][:, 1:], batch["target_spectrogram"][:, :-1])
    assert (batch["stop"].argmax(1) == batch["target_length"] - 1).all()
    assert batch["stop"][:, -1].all()


def test_each_side_has_its_own_settings_and_a_clip_without_a_partner_is_a_reject(tmp_path):
    options = samples.arguments("speech-pairs", tmp_path / "in", 3)
    for name in ("from/alone.wav", "to/lonely.wav", "from/twin.wav", "to/twin.wav", "to/twin.flac", "from/bad.wav"):
        write(tmp_path / "in" / name, tone(0.2))
    write(tmp_path / "in/to/bad.wav", "no audio")
    sides = ["--mel-bands", 40, "--target-features", "stft", "--target-sample-rate", 8000, "--target-max-seconds", 1]
    data = prepare(
        "speech-pairs", tmp_path / "out", *options, *sides, "--target-normalize", "corpus", "--max-reject-rate", 0.9
    )
    assert [data.shapes()[0][f"{side}_spectrogram"] for side in ("source", "target")] == [[48, 40], [61, 129]]
    assert reasons(data.path) == {
        "alone.wav": "no_partner",
        "lonely.wav": "no_partner",
        "bad.wav": "not_audio",
    } | dict.fromkeys(("twin.wav", "twin.flac", "twin.wav/twin.wav"), "ambiguous_partner")


def test_a_manifest_gives_the_records_that_folders_do(made, tmp_path):
    rows, root = by_id(made("speech-pairs").path), made.root / "speech-pairs"
    table = "".join(f"{root}/to/{name[:-4]}.flac,{root}/from/{name}\n" for name in rows)
    data = prepare("speech-pairs", tmp_path / "out", "--input", write(tmp_path / "t.csv", f"target,source\n{table}"))
    for name, row in by_id(data.path).items():
        expected = rows[name.partition("/from/")[2]]
        for side in ("source", "target"):
            real = expected[f"{side}_spectrogram"][: expected[f"{side}_length"]]
            np.testing.assert_array_equal(row[f"{side}_spectrogram"][: row[f"{side}_length"]], real)
    assert data.splits == {"train": 30}
