"""What is done a column at a time for speed, against protobuf, TensorFlow and plain Python."""

import io

import numpy as np
import pyarrow as pa
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from beam_pipeline.dataset.examples import encode
from beam_pipeline.dataset.tfrecords import RecordWriter
from beam_pipeline.jobs.vocabularies import counted
from beam_pipeline.rows.byte_columns import joined
from beam_pipeline.rows.hashing import string_tensor
from transforms.recipe import VocabularyRule

RANGES = st.sampled_from([(0, 127), (0, 2**18 - 1), (0, 2**18), (-(2**63), 2**63 - 1)])


@given(st.data(), st.integers(1, 4), st.integers(1, 70), RANGES)
def test_protobuf_parses_what_was_encoded(data, rows, width, bounds):
    numbers = data.draw(arrays.arrays(np.int64, (rows, width + 3), elements=st.integers(*bounds)))[:, :width]
    floats = data.draw(arrays.arrays(np.float32, (rows, width, 2), elements=st.floats(width=32, allow_nan=False)))
    texts = data.draw(st.lists(st.text(max_size=200), min_size=rows, max_size=rows))
    several = np.array([[text.encode(), b""] for text in texts], object)
    encoded = encode(
        {"n": numbers, "one": numbers[:, 0], "é": floats, "t": pa.chunked_array([["x", *texts]])[1:], "s": several}
    )
    for row, record in enumerate(joined(encoded).to_pylist()):
        expected = tf.train.Example()
        feature = expected.features.feature
        feature["n"].int64_list.value.extend(numbers[row].tolist())
        feature["one"].int64_list.value.append(numbers[row, 0])
        feature["é"].float_list.value.extend(floats[row].ravel().tolist())
        feature["t"].bytes_list.value.append(texts[row].encode())
        feature["s"].bytes_list.value.extend(several[row])
        assert tf.train.Example.FromString(record) == expected
        assert len(record) == expected.ByteSize()


def test_the_framing_is_byte_for_byte_that_of_tensorflow(tmp_path):
    records = [b"", b"\0", bytes(range(256)) * 300, b"x"]
    with tf.io.TFRecordWriter(str(tmp_path / "theirs")) as theirs:
        for record in records:
            theirs.write(record)
    ours = RecordWriter(file := io.BytesIO(), "none")
    for some in (records[:2], records[2:]):  # Small and large records take different ways.
        ours.write([pa.array([record[part] for record in some], pa.large_binary()) for part in np.s_[:5, 5:]])
    assert file.getvalue() == (tmp_path / "theirs").read_bytes()
    assert ours.close()["examples"] == 4


@given(st.lists(st.lists(st.none() | st.text(max_size=30), max_size=4), max_size=3), st.integers(0, 3))
def test_a_column_becomes_the_same_texts_in_a_tensor(chunks, start):
    column = pa.chunked_array(chunks, pa.large_string())[start:]
    assert string_tensor(column).numpy().tolist() == [(text or "").encode() for text in column.to_pylist()]


@given(st.lists(st.integers(1, 5), max_size=30), st.integers(2, 12))
def test_a_full_vocabulary_breaks_ties_by_name(counts, size):
    words = {f"w{-number}": count for number, count in enumerate(counts)}
    table = pa.table([list(words), list(words.values())], schema=counted.COUNTS)
    wanted = ["<pad>", *sorted(words, key=lambda word: (-words[word], word))][:size]
    assert counted.tokens(table, VocabularyRule("test", ("<pad>",), size)) == wanted
