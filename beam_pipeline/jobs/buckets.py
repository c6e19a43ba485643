"""Choosing the lengths of buckets."""

from collections.abc import Mapping, Sequence

import numpy as np

from beam_pipeline.rows.counts import IndexCounts, within
from tpuprep.manifest import TRAIN


def buckets_for(counts: IndexCounts, count: int | None, boundaries: Sequence[int], longest: int) -> list[int]:
    """By `--buckets` or `--bucket-boundaries`, if either is given."""
    if boundaries:
        return [*(length for length in boundaries if length < longest), longest]
    lengths = within(counts.lengths, TRAIN) or {length: found for (_, length), found in counts.lengths.items()}
    return choose_buckets(lengths, count, longest) if count else []


def choose_buckets(lengths: Mapping[int, int], count: int, longest: int) -> list[int]:
    """At most `count` rising lengths, ending in `longest`, that leave the least padding on these examples.

    {2: 10, 3: 1, 9: 1}, 2 buckets, longest 10  ->  [3, 10]
    """
    ends = np.array(sorted({*lengths, longest}))
    below = np.concatenate([[0], np.cumsum([lengths.get(end, 0) for end in ends.tolist()])])
    # slots[n]: the fewest slots that hold every example shorter than ends[n], in the buckets allowed so far.
    slots = np.concatenate([[0], np.full(len(ends), np.inf)])
    starts = []
    for _ in range(min(count, len(ends))):
        options = (slots[:n] + (below[n] - below[:n]) * ends[n - 1] for n in range(1, len(ends) + 1))
        choices = [(int(np.argmin(costs)), costs.min()) for costs in options]
        starts.append([0] + [start for start, _ in choices])
        slots = np.array([0] + [cost for _, cost in choices])
    chosen, place = [], len(ends)
    while place:
        chosen.append(int(ends[place - 1]))
        place = starts.pop()[place]
    return chosen[::-1]
