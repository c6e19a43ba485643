import numpy as np
import pytest

from beam_pipeline.readers.arrays import aligned as reader
from beam_pipeline.readers.arrays import npy
from tests.helpers import by_id, prepare, reasons, refusal, write


def test_three_arrays_load_together_as_static_batches_of_thirty(tmp_path):
    names = ("encoder_input", "decoder_input", "target")
    arrays = dict(zip(names, np.random.default_rng(0).random((3, 33, 437, 256), np.float32), strict=True))
    options = []
    for name, array in arrays.items():
        np.save(tmp_path / name, array)
        options += ["--input", tmp_path / f"{name}.npy"]
    dataset = prepare("arrays", tmp_path / "out", *options).dataset("train", 30, strings=True)
    assert all(dataset.element_spec[name].shape == (30, 437, 256) for name in names)
    batch = next(dataset.as_numpy_iterator())
    rows = [int(name.split(b":")[1]) - 1 for name in batch["id"]]
    for name in names:
        np.testing.assert_array_equal(batch[name], arrays[name][rows])


@pytest.mark.parametrize("form", ["npz", "folder"])
def test_kinds_and_shapes_are_kept_across_chunks(form, tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_BATCH_ROWS", 3)
    monkeypatch.setattr(npy, "_COLUMN_MAJOR_BYTES", 300)
    random = np.random.default_rng(0)
    arrays = {
        "half": random.random((40, 2)).astype(">f2"),
        "by-column": np.asfortranarray(random.integers(-(2**31), 2**31, (40, 3, 2))),
        "flags": random.random((40, 4)) > 0.5,
        "name": np.array([f"é{n}" for n in range(40)]),
        "ids": random.integers(0, 4, (40, 5)).astype(np.uint8),
    }
    arrays["half"][7, 1], arrays["ids"][9, 0] = np.inf, 4
    if form == "npz":
        np.savez_compressed(source := tmp_path / "a.npz", **arrays)
    else:
        (source := tmp_path / "a.npz.d").mkdir()
        for name, array in arrays.items():
            np.save(source / name, array)
    data = prepare("arrays", tmp_path / "out", "--input", source, "--one-hot-of", "ids=4")
    assert reasons(data.path) == {f"{source.name}:8": "not_finite", f"{source.name}:10": "out_of_range"}
    batch = next(data.numpy_iterator("train", 38, strings=True, one_hot=True))
    rows = [int(name.split(b":")[1]) - 1 for name in batch["id"]]
    assert sorted(rows) == sorted(set(range(40)) - {7, 9})
    assert "ids_one_hot" not in by_id(data.path)[f"{source.name}:1"]
    assert [batch[name].dtype for name in ("half", "by-column", "flags")] == [np.float32, np.int32, bool]
    for name, array in arrays.items():
        np.testing.assert_array_equal(batch[name], np.char.encode(array)[rows] if name == "name" else array[rows])
    np.testing.assert_array_equal(batch["ids_one_hot"], np.eye(4)[arrays["ids"][rows]])


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"x": np.zeros(3), "y": np.zeros(4)}, "x has 3, y has 4"),
        ({"x": np.array([[1], [1, 2]], object)}, "pickled"),
        ({"weight": np.zeros(3)}, "reserved"),
        ({"x": np.array([1, 2**31])}, "row 2 holds 2147483648, which the loader's int32 cannot"),
        ({"x": np.zeros(3, complex)}, "dtype complex128"),
        ({"x": np.array(1)}, "no rows"),
        ({"x": np.zeros((0, 3))}, "no examples"),
    ],
)
def test_arrays_that_cannot_be_stored_get_their_message(arrays, words, tmp_path):
    np.savez(tmp_path / "a.npz", **arrays)
    assert words in refusal("arrays", tmp_path / "out", "--input", tmp_path / "a.npz")


def test_damaged_and_mismatched_files(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((9, 9)))
    np.savez(tmp_path / "other.npz", x=np.zeros((9, 8)))
    out, whole = tmp_path / "out", ["--input", tmp_path / "x.npy"]
    assert "cut short" in refusal(
        "arrays", out, "--input", write(tmp_path / "cut.npy", (tmp_path / "x.npy").read_bytes()[:300])
    )
    assert "same names, kinds and row shapes" in refusal("arrays", out, *whole, "--input", f"test={tmp_path}/other.npz")
    assert "needs integers" in refusal("arrays", out, *whole, "--one-hot-of", "x=3", status=2)
