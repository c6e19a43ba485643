"""From a split's shards to batches of static shape, in pure `tf.data`."""

import tensorflow as tf

from tpuprep.features import compact
from tpuprep.features.graph_waveforms import GraphWaveforms
from tpuprep.features.ops import Features
from tpuprep.reading import tf_records, tf_schedule
from tpuprep.reading.request import Request
from tpuprep.reading.tf_parsing import feature_spec


def batches(request: Request, waveforms: GraphWaveforms | None) -> tf.data.Dataset:
    """One host's batches: one for each of its replicas at every step."""
    buckets = range(len(request.pools))
    if request.repeat:
        order, done = tf_schedule.forever(request.schedule, request.start_step)
    else:
        steps = tf_schedule.single_pass(request.schedule, request.drop_remainder)
        order = tf.data.Dataset.from_tensor_slices(steps[request.start_step :])
        done = [int((steps[: request.start_step] == bucket).sum()) for bucket in buckets]

    present = [bucket for bucket in buckets if request.pools[bucket].records]
    streams = [_bucket_batches(request, waveforms, bucket, done[bucket], 1 / len(present)) for bucket in present]
    per_step = request.replicas // request.host.of
    if len(streams) == 1:
        dataset = streams[0] if request.repeat else streams[0].take(len(steps[request.start_step :]) * per_step)
    else:
        places = tf.constant([present.index(b) if b in present else 0 for b in buckets], tf.int64)
        choices = order.map(lambda bucket: tf.fill([per_step], places[bucket])).unbatch()
        dataset = tf.data.Dataset.choose_from_datasets(streams, choices)
    if not request.repeat:
        count = len(steps[request.start_step :]) * per_step
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(count))

    options = tf.data.Options()
    # Hosts get their share from `input_context`; a strategy must not divide it again by file.
    options.experimental_distribute.auto_shard_policy = (
        tf.data.experimental.AutoShardPolicy.OFF if request.host.of > 1 else tf.data.experimental.AutoShardPolicy.DATA
    )
    return dataset.prefetch(2).with_options(options)


def _bucket_batches(
    request: Request, waveforms: GraphWaveforms | None, bucket: int, steps_done: int, memory: float
) -> tf.data.Dataset:
    host, indexed, pool = request.host, request.is_indexed, request.pools[bucket]
    size = request.batch_sizes[bucket] // request.replicas
    done = steps_done * (request.replicas // host.of)
    seed = request.seed if request.shuffle else None
    if request.repeat:
        rows = tf_records.drawn(pool, request.turns(bucket), host, seed, indexed, memory, done * size)
        rows = rows.batch(size, drop_remainder=True)
    else:
        first_seed = None if seed is None else tf_schedule.pass_seed(seed, 0)
        rows = tf_records.once(pool.parts[0], host, first_seed, indexed, memory).batch(size)
        nothing = tf.nest.map_structure(lambda spec: tf.zeros([0], spec.dtype), rows.element_spec)
        # Hosts and replicas that run out first keep in step with batches that are all padding.
        most = -(-pool.records // request.batch_sizes[bucket]) * (request.replicas // host.of)
        rows = rows.concatenate(tf.data.Dataset.from_tensors(nothing).repeat()).take(most).skip(done)

    spec = {name: feature for name, feature in feature_spec(request.manifest, bucket).items() if request.wants(name)}

    @tf.autograph.experimental.do_not_convert
    def finish(number: tf.Tensor, row: tf.Tensor | tuple[tf.Tensor, tf.Tensor]) -> Features:
        serialised = row[0] if indexed else row
        stored = compact.restored(tf.io.parse_example(serialised, spec), request.manifest, bucket)
        if waveforms:
            stored = waveforms.as_features(stored, bucket, request.seed, request.draw(bucket, number))
        extras = {"weight": tf.ones_like(serialised, tf.float32)}
        if indexed:
            extras["index"] = tf.cast(row[1], tf.int32)
        return request.finished(stored, extras, bucket, number)

    return rows.enumerate(done).map(finish, num_parallel_calls=tf.data.AUTOTUNE, deterministic=True)
