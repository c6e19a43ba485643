"""A hand-written tf.data script: 16-bit WAV to raw spectrograms, with no checks and no graph. Usage: CLIPS OUT"""

import os
import random
import sys

import tensorflow as tf

SHARDS = 8
corpus, output = sys.argv[1:]
examples = [
    (f"{corpus}/{label}/{name}", number)
    for number, label in enumerate(sorted(os.listdir(corpus)))
    for name in os.listdir(f"{corpus}/{label}")
]
random.shuffle(examples)


def decode(path, label):
    return tf.audio.decode_wav(tf.io.read_file(path), 1, 16_000).audio[:, 0], label


def spectrograms(clips, labels):
    return tf.abs(tf.signal.stft(clips, frame_length=255, frame_step=128)), labels


dataset = tf.data.Dataset.from_tensor_slices(tuple(map(list, zip(*examples, strict=True))))
dataset = dataset.map(decode, tf.data.AUTOTUNE).batch(64).map(spectrograms, tf.data.AUTOTUNE).prefetch(2)
os.makedirs(output)
shards = [tf.io.TFRecordWriter(f"{output}/{number}.tfrecord") for number in range(SHARDS)]
for step, batch in enumerate(dataset.as_numpy_iterator()):
    for spectrogram, label in zip(*batch, strict=True):
        example = tf.train.Example()
        example.features.feature["spectrogram"].bytes_list.value.append(spectrogram.tobytes())
        example.features.feature["label"].int64_list.value.append(label)
        shards[step % SHARDS].write(example.SerializeToString())
for shard in shards:
    shard.close()
