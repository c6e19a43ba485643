"""Which bucket each step takes its batch from. Every host works out the same answer from the seed alone."""

import bisect
import dataclasses

import numpy as np
import tensorflow as tf

from tpuprep.records import pass_seed


@dataclasses.dataclass(frozen=True)
class Schedule:
    """The order of buckets, given the records and the global batch size of each. No seed means stored order."""

    records: list[int]
    batch_sizes: list[int]
    seed: int | None

    def steps(self, drop_remainder: bool) -> list[int]:
        """The steps that each bucket gives in a single pass."""
        pairs = zip(self.records, self.batch_sizes, strict=True)
        return [count // size if drop_remainder else -(-count // size) for count, size in pairs]

    def once(self, drop_remainder: bool) -> tf.Tensor:
        return self._order(tf.constant(self.steps(drop_remainder), tf.int64), 0)

    def forever(self, start_step: int) -> tuple[tf.data.Dataset, list[int]]:
        """The buckets from `start_step` on, and how many steps each has had before it."""
        far = range((start_step + 1) * max(self.batch_sizes) + 1)
        epoch = bisect.bisect_right(far, start_step, key=lambda number: int(tf.reduce_sum(self._before(number)))) - 1
        before = self._before(epoch).numpy()
        into_epoch = start_step - int(before.sum())
        before = before + np.bincount(self._epoch(epoch)[:into_epoch], minlength=len(before))
        return tf.data.Dataset.counter(epoch).map(self._epoch).unbatch().skip(into_epoch), before.tolist()

    def _before(self, epoch: tf.Tensor | int) -> tf.Tensor:
        # Remainders carry over, so that a bucket with less than one batch still gets its turn.
        return tf.constant(self.records, tf.int64) * epoch // tf.constant(self.batch_sizes, tf.int64)

    def _epoch(self, epoch: tf.Tensor | int) -> tf.Tensor:
        return self._order(self._before(epoch + 1) - self._before(epoch), epoch)

    def _order(self, steps: tf.Tensor, epoch: tf.Tensor | int) -> tf.Tensor:
        buckets = tf.repeat(tf.range(len(self.records), dtype=tf.int64), steps)
        if self.seed is None:
            return buckets
        return tf.random.experimental.stateless_shuffle(buckets, pass_seed(self.seed, epoch))
