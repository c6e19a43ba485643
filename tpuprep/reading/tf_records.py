"""Which serialised records a host reads, and in which order, in pure `tf.data`."""

import collections

import tensorflow as tf

from tpuprep.reading import tf_schedule
from tpuprep.reading.schedule import Schedule
from tpuprep.reading.shards import Host, Shards, Stretch
from tpuprep.reading.tf_schedule import pass_seed
from tpuprep.reading.weights import Pool

_SHUFFLE_BYTES = 256 << 20
_SHUFFLE_RECORDS = 50_000
_OPEN_FILES = 8
_MOST_LANES = 16
_DRAWS_AT_ONCE = 1024


def once(shards: Shards, host: Host, seed: tf.Tensor | None, indexed: bool, memory: float) -> tf.data.Dataset:
    """One pass over a host's share, in stored order or shuffled by a seed of two integers.

    Elements are records or, if `indexed`, (record, index). `memory` is these shards' share of the shuffle buffer.
    """
    mine = shards.share(host)

    @tf.autograph.experimental.do_not_convert
    def read(
        path: tf.Tensor, packing: tf.Tensor, skip: tf.Tensor, take: tf.Tensor, first: tf.Tensor
    ) -> tf.data.Dataset:
        records = tf.data.TFRecordDataset(path, packing)
        if host.of > 1:
            records = records.skip(skip).take(take)
        # A shard that has been emptied or cut between two records would otherwise just end early.
        records = records.apply(tf.data.experimental.assert_cardinality(take))
        return tf.data.Dataset.zip(records, tf.data.Dataset.range(first, first + take)) if indexed else records

    if seed is None:
        return _listed(mine).flat_map(read)

    def interleaved(lane: list[Stretch]) -> tf.data.Dataset:
        files = shuffled(_listed(lane), len(lane), seed)
        if _size(lane) * _OPEN_FILES < _size(mine):  # It is read slowly, so threads and their buffers would be wasted.
            return files.interleave(read, _OPEN_FILES, 1)
        return files.interleave(read, _OPEN_FILES, 16, tf.data.AUTOTUNE, deterministic=True)

    lanes = _lanes(mine)
    streams = [interleaved(lane) for lane in lanes]
    records = streams[0]
    if len(lanes) > 1:
        records = tf.data.Dataset.choose_from_datasets(streams, spread([_size(lane) for lane in lanes], seed))
    return shuffled(records, int(memory * min(_SHUFFLE_RECORDS, _SHUFFLE_BYTES // shards.record_bytes)), seed)


def _listed(stretches: list[Stretch]) -> tf.data.Dataset:
    return tf.data.Dataset.from_tensor_slices(
        (
            tf.constant([stretch.shard.path for stretch in stretches], tf.string),
            tf.constant(["GZIP" if stretch.shard.gzip else "" for stretch in stretches], tf.string),
            tf.constant([stretch.skip for stretch in stretches], tf.int64),
            tf.constant([stretch.take for stretch in stretches], tf.int64),
            tf.constant([stretch.shard.first + stretch.skip for stretch in stretches], tf.int64),
        )
    )


def _size(stretches: list[Stretch]) -> int:
    return sum(stretch.take for stretch in stretches)


def _lanes(stretches: list[Stretch]) -> list[list[Stretch]]:
    """The files in lanes, each of which is to be spread over the whole pass.

    The shards of one run and language are alike, but others must not come in a lump: an append may be all one
    speaker. There is a lane for each language of each dataset, and past a limit, small appends share.
    """
    alike = collections.defaultdict[tuple[int, str | None, int], list[Stretch]](list)
    for stretch in stretches:
        alike[stretch.shard.origin, stretch.shard.language, stretch.shard.append].append(stretch)
    count = max(min(len(alike), _MOST_LANES), len({key[:2] for key in alike}), 1)
    lanes: list[list[Stretch]] = [[] for _ in range(count)]
    for some in sorted(alike.values(), key=_size, reverse=True):
        min(lanes, key=_size).extend(some)
    return lanes


def spread(counts: list[int], seed: tf.Tensor) -> tf.data.Dataset:
    """Each number n, counts[n] times, in a random order in which every stretch has its share of each."""
    blocks = sum(counts) // _DRAWS_AT_ONCE + 1
    phases = tf.random.stateless_uniform([len(counts)], seed, 0, blocks, tf.int64)

    @tf.autograph.experimental.do_not_convert
    def block(number: tf.Tensor) -> tf.Tensor:
        before, after = ((tf.constant(counts, tf.int64) * end + phases) // blocks for end in (number, number + 1))
        numbers = tf.repeat(tf.range(len(counts), dtype=tf.int64), after - before)
        return tf.random.experimental.stateless_shuffle(numbers, tf.random.experimental.stateless_fold_in(seed, number))

    return tf.data.Dataset.range(blocks).map(block).unbatch()


def forever(shards: Shards, host: Host, seed: int | None, indexed: bool, memory: float, used: int) -> tf.data.Dataset:
    """Pass after pass, each in its own order, starting after the first `used` records."""
    if shards.total < host.of:  # Some host would have nothing, so all take turns on the same stream.
        return forever(shards, Host(), seed, indexed, memory, used * host.of).shard(host.of, host.number)
    first_pass, skip = divmod(used, _size(shards.share(host)))

    @tf.autograph.experimental.do_not_convert
    def one_pass(number: tf.Tensor) -> tf.data.Dataset:
        return once(shards, host, None if seed is None else pass_seed(seed, number), indexed, memory)

    records = tf.data.Dataset.counter(first_pass).flat_map(one_pass)
    return records.skip(skip) if skip else records


def drawn(
    pool: Pool, turns: Schedule, host: Host, seed: int | None, indexed: bool, memory: float, used: int
) -> tf.data.Dataset:
    """`forever` over each part of a pool, which take their `turns`."""
    if len(pool.parts) == 1:
        return forever(pool.parts[0], host, seed, indexed, memory, used)
    choices, had = tf_schedule.forever(turns, used)
    parts = zip(pool.parts, pool.shares, had, strict=True)
    streams = [forever(part, host, seed, indexed, memory * share, taken) for part, share, taken in parts]
    return tf.data.Dataset.choose_from_datasets(streams, choices)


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
