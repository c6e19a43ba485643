"""A hand-written loop: padded ids of both sides, with no normalising, checks, shuffle or graph.

Usage: PREFIX OUT [SENTENCEPIECE_MODEL]. Without a model it counts words first.
"""

import collections
import itertools
import os
import sys

import tensorflow as tf

LENGTH = 48
prefix, output, *model = sys.argv[1:]


def word_ids(path):
    counts = collections.Counter()
    with open(path, encoding="utf-8") as file:
        for line in file:
            counts.update(line.split())
    number_of = {word: number for number, (word, _) in enumerate(counts.most_common(32_000), 2)}.get
    with open(path, encoding="utf-8") as file:
        for line in file:
            yield [number_of(word, 1) for word in line.split()]


def piece_ids(path):
    import sentencepiece

    pieces = sentencepiece.SentencePieceProcessor(model[0])
    with open(path, encoding="utf-8") as file:
        while lines := list(itertools.islice(file, 10_000)):
            yield from pieces.encode(lines, num_threads=2)


os.makedirs(output)
ids_of, padding = piece_ids if model else word_ids, [0] * LENGTH
with tf.io.TFRecordWriter(f"{output}/all.tfrecord") as writer:
    for source, target in zip(ids_of(f"{prefix}.src"), ids_of(f"{prefix}.tgt"), strict=True):
        example = tf.train.Example()
        example.features.feature["source"].int64_list.value.extend((source + padding)[:LENGTH])
        example.features.feature["target"].int64_list.value.extend((target + padding)[:LENGTH])
        writer.write(example.SerializeToString())
