"""Which serialised records a host reads, and in which order."""

import dataclasses

import tensorflow as tf

_SHUFFLE_BYTES = 256 << 20
_SHUFFLE_RECORDS = 50_000
_OPEN_FILES = 8


@dataclasses.dataclass(frozen=True)
class Host:
    """One of the input pipelines that share a split."""

    index: int = 0
    count: int = 1


@dataclasses.dataclass(frozen=True)
class Shards:
    """The files of one bucket of a split.

    Attributes:
        paths, counts: Each file, and the records in it.
        first: The `index` of the first record.
        compression: As `TFRecordDataset` spells it.
        record_bytes: About the size of one record.
    """

    paths: list[str]
    counts: list[int]
    first: int
    compression: str
    record_bytes: int

    @property
    def total(self) -> int:
        return sum(self.counts)

    def share(self, host: Host) -> range:
        """A host's records: one unbroken run, so that hosts need not divide the number of files."""
        return range(self.total * host.index // host.count, self.total * (host.index + 1) // host.count)


def once(shards: Shards, host: Host, seed: tf.Tensor | None, indexed: bool, memory: float) -> tf.data.Dataset:
    """One pass over a host's share, in stored order or shuffled by a seed of two integers.

    Elements are records or, if `indexed`, (record, index). `memory` is this bucket's share of the shuffle buffer.
    """
    mine, start, runs = shards.share(host), 0, []
    for path, count in zip(shards.paths, shards.counts, strict=True):
        low, high = max(mine.start, start), min(mine.stop, start + count)
        if low < high:
            runs.append((path, low - start, high - low, shards.first + low))
        start += count
    paths, *numbers = zip(*runs, strict=True) if runs else ((), (), (), ())
    files = tf.data.Dataset.from_tensor_slices(
        (tf.constant(paths, tf.string), *(tf.constant(column, tf.int64) for column in numbers))
    )

    @tf.autograph.experimental.do_not_convert
    def read(path: tf.Tensor, skip: tf.Tensor, take: tf.Tensor, first: tf.Tensor) -> tf.data.Dataset:
        records = tf.data.TFRecordDataset(path, shards.compression)
        if host.count > 1:
            records = records.skip(skip).take(take)
        # A shard that has been emptied or cut between two records would otherwise just end early.
        records = records.apply(tf.data.experimental.assert_cardinality(take))
        return tf.data.Dataset.zip(records, tf.data.Dataset.range(first, first + take)) if indexed else records

    if seed is None:
        return files.flat_map(read)
    records = shuffled(files, len(runs), seed).interleave(read, _OPEN_FILES, 16, tf.data.AUTOTUNE, deterministic=True)
    return shuffled(records, int(memory * min(_SHUFFLE_RECORDS, _SHUFFLE_BYTES // shards.record_bytes)), seed)


def forever(shards: Shards, host: Host, seed: int | None, indexed: bool, memory: float, used: int) -> tf.data.Dataset:
    """Pass after pass, each in its own order, starting after the first `used` records."""
    if shards.total < host.count:  # Some host would have nothing, so all take turns on the same stream.
        return forever(shards, Host(), seed, indexed, memory, used * host.count).shard(host.count, host.index)
    first_pass, skip = divmod(used, len(shards.share(host)))

    @tf.autograph.experimental.do_not_convert
    def one_pass(number: tf.Tensor) -> tf.data.Dataset:
        return once(shards, host, None if seed is None else pass_seed(seed, number), indexed, memory)

    records = tf.data.Dataset.counter(first_pass).flat_map(one_pass)
    return records.skip(skip) if skip else records


def pass_seed(seed: int, number: tf.Tensor | int) -> tf.Tensor:
    # TensorFlow takes the seed (0, 0) to mean "at random".
    return tf.stack([tf.constant(seed, tf.int64), tf.cast(number, tf.int64) + 1])


def shuffled(dataset: tf.data.Dataset, buffer: int, seed: tf.Tensor) -> tf.data.Dataset:
    """`Dataset.shuffle`, without its dependence on the global seed, which may differ from host to host."""
    specs = tf.nest.flatten(dataset.element_spec)
    variant = tf.raw_ops.ShuffleDataset(
        input_dataset=tf.data.experimental.to_variant(dataset),
        buffer_size=max(buffer, 1),
        seed=seed[0],
        seed2=seed[1],
        reshuffle_each_iteration=False,
        output_types=[spec.dtype for spec in specs],
        output_shapes=[spec.shape for spec in specs],
    )
    return tf.data.experimental.from_variant(variant, dataset.element_spec)
