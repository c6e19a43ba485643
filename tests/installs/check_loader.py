"""Runs in a trainer's environment: check_loader.py FORMATS WAVEFORM_DATASET tensorflow|grain."""

import sys
from pathlib import Path

import numpy as np

import tpuprep

formats, waveforms, way = Path(sys.argv[1]), tpuprep.load(sys.argv[2]), sys.argv[3]
read = tpuprep.PreparedData.numpy_iterator if way == "tensorflow" else tpuprep.PreparedData.grain_dataset
compared = 0
for recorded in formats.glob("*/*.npz"):
    data, expected = tpuprep.load(recorded.with_suffix("")), np.load(recorded)
    # Without TensorFlow, NumPy makes the features of stored waveforms, and rounds in its own way.
    tolerance = 1e-4 if way == "grain" and data.manifest["settings"].get("store") == "waveform" else 0
    for split in data.splits:
        assert data.references(split) == expected[f"{split}/references"].tolist()
        for step, batch in enumerate(read(data, split, 4, shuffle=False, repeat=False, drop_remainder=False)):
            for name in batch:
                np.testing.assert_allclose(batch[name], expected[f"{split}/{step}/{name}"], 0, tolerance)
                compared += 1
    options = {"spec_augment": "keywords"} if data.manifest["job"] == "keywords" else {}
    training = read(tpuprep.mix([data, data], weights=[1, 2]), "train", 2, start_step=9, bfloat16=True, **options)
    assert next(iter(training))["weight"].tolist() == [1, 1]
assert compared > 100

clips = [record["waveform"] for record in waveforms.source("test")]
# This is the front end as docs/audio.md gives it.
frames = np.lib.stride_tricks.sliding_window_view(np.pad(clips[0], (0, 16_000 - len(clips[0]))), 255)[::128]
batch = next(iter(read(waveforms, "test", 2)))
length = batch["spectrogram_length"][0]
wanted = np.abs(np.fft.rfft(frames * np.hanning(255), 256))
np.testing.assert_allclose(batch["spectrogram"][0, :length], wanted[:length], atol=1e-3)
augment = tpuprep.Augment(speed=(0.9, 1.1), shift_ms=100, gain_db=6)
assert np.isfinite(next(iter(read(waveforms, "train", 2, augment=augment)))["spectrogram"]).all()
if way != "tensorflow":
    try:
        waveforms.dataset("train", 2)
    except tpuprep.TpuprepError as error:
        assert "grain_dataset" in str(error)
    else:
        sys.exit("There is no TensorFlow here, so that should have been refused.")
print("agreed")
