"""tf.Transform's analysers, as the steps of a `preprocessing_fn` see them."""

import uuid
from collections.abc import Iterable, Iterator

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam

from beam_pipeline.files import storage
from beam_pipeline.jobs.vocabularies import counted
from beam_pipeline.stages.base import Task
from tpuprep.vocabulary import format_tokens
from transforms.recipe import Lookup, VocabularyRule

_PARTS = 16  # Tokens are counted in this many parts, so that no worker holds them all.
_MERGED_AT = 200_000


class TransformAnalyzers:
    def vocabulary(self, tokens: tf.Tensor, rule: VocabularyRule) -> Lookup:
        distinct, _, counts = tf.unique_with_counts(tokens)
        parts = tf.strings.to_hash_bucket_fast(distinct, _PARTS if rule.size else 1)
        (path,) = tft.experimental.ptransform_analyzer(
            # No token holds a line feed, and one string is far cheaper than a Python object for each.
            [tf.strings.reduce_join(distinct, separator="\n")[None], tf.cast(counts, tf.int64), parts],
            _CountTokens(rule),
            output_dtypes=[tf.string],
            output_shapes=[[]],
            output_asset_default_values=[b"placeholder\n"],
            name=f"{rule.name}_vocabulary",
        )
        # A one-hot's depth must be static. The file exists only in the last trace, which is the one that is saved.
        size = 1 if tf.is_symbolic_tensor(path) else storage.read(path.numpy().decode()).count(b"\n")
        return Lookup(lambda values: tft.apply_vocabulary(values, path), size)

    def sum(self, values: tf.Tensor) -> tf.Tensor:
        return tft.sum(values, reduce_instance_dims=False)


class _CountTokens(tft_beam.experimental.PTransformAnalyzer):
    def __init__(self, rule: VocabularyRule) -> None:
        super().__init__()
        self._rule = rule

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        parts = batches | "Divide" >> beam.ParDo(_Divide()) | "Count" >> beam.CombinePerKey(_MergeCounts(self._rule))
        write = _WriteVocabulary(self._rule, self.base_temp_dir)
        return (
            batches.pipeline | beam.Impulse() | "Write" >> beam.ParDo(write, beam.pvalue.AsList(parts | beam.Values()))
        )


class _Divide(Task):
    def run(self, batch: tuple[np.ndarray, ...]) -> Iterator[tuple[int, pa.Table]]:
        joined, counts, parts = batch
        tokens = pc.split_pattern(pa.array(joined, pa.binary()), b"\n").flatten()[: len(counts)]
        table = pa.table([tokens, counts], schema=counted.COUNTS).take(
            np.argsort(parts.astype(np.uint8), kind="stable")
        )
        sizes = np.bincount(parts)
        for part in np.flatnonzero(sizes).tolist():
            yield part, table.slice(sizes[:part].sum(), sizes[part])


class _MergeCounts(beam.CombineFn):
    """An accumulator is a list of tables, merged once the later ones outweigh the first."""

    def __init__(self, rule: VocabularyRule) -> None:
        self._rule = rule

    def create_accumulator(self):  # type: ignore[no-untyped-def]
        return []

    def add_input(self, tables, table):  # type: ignore[no-untyped-def]
        tables.append(table)
        return (
            self.compact(tables)
            if sum(map(len, tables)) > max(2 * len(tables[0]), _MERGED_AT) or len(tables) > 64
            else tables
        )

    def compact(self, tables):  # type: ignore[no-untyped-def]
        return [counted.merged(tables)]

    def merge_accumulators(self, accumulators):  # type: ignore[no-untyped-def]
        merged = self.create_accumulator()
        for tables in accumulators:
            for table in tables:
                merged = self.add_input(merged, table)
        return merged

    def extract_output(self, tables):  # type: ignore[no-untyped-def]
        return counted.best(counted.merged(tables), self._rule)


class _WriteVocabulary(Task):
    def __init__(self, rule: VocabularyRule, folder: str) -> None:
        self._rule, self._folder = rule, folder

    def run(self, _: bytes, parts: Iterable[pa.Table]) -> Iterator[np.ndarray]:
        path = f"{self._folder}/{uuid.uuid4().hex}/{self._rule.name}"
        storage.write(path, format_tokens(counted.tokens(counted.merged(parts), self._rule)))
        yield np.array(path.encode(), object)
