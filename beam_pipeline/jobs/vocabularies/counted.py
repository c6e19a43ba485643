"""From token counts to a vocabulary, in Arrow. `tft.vocabulary` sends each token through Beam, and takes minutes."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transforms.recipe import VocabularyRule

COUNTS = pa.schema({"token": pa.binary(), "count": pa.int64()})  # Arrow groups by large_binary far more slowly.


def merged(tables: Iterable[pa.Table]) -> pa.Table:
    every = pa.concat_tables([COUNTS.empty_table(), *tables])
    sums = every.group_by("token", use_threads=False).aggregate([("count", "sum")])
    return pa.table([sums["token"], sums["count_sum"]], schema=COUNTS)


def best(counts: pa.Table, rule: VocabularyRule) -> pa.Table:
    """The tokens that the rule keeps, in its order. It gives the same for the union of the best of disjoint parts."""
    reserved = pc.is_in(counts["token"], pa.array(rule.reserved, pa.binary()))
    counts = counts.filter(pc.and_not(pc.greater_equal(counts["count"], rule.min_count), reserved))
    room = None if rule.size is None else rule.size - len(rule.reserved)
    if room and room < len(counts) and not rule.by_name:  # Numbers are far quicker to choose among than texts.
        counts = counts.filter(pc.greater_equal(counts["count"], np.partition(counts["count"], -room)[-room]))
    order = [("token", "ascending")] if rule.by_name else [("count", "descending"), ("token", "ascending")]
    return counts.sort_by(order)[:room]


def tokens(counts: pa.Table, rule: VocabularyRule) -> list[str]:
    return [*rule.reserved, *(token.decode() for token in best(counts, rule)["token"].to_pylist())]
