"""For a decoder-only model: a stored source, which is the whole prompt, and its target as one sequence.

source_ids       [P, p, Q, 0, 0, 0, 0]    source_segment_ids  [1, 1, 2, 0, 0, 0, 0]
target_ids       [a, ., b, ., 0, 0, 0]    target_segment_ids  [1, 1, 2, 2, 0, 0, 0]

input_ids        [P, p, a, ., Q, b, .]    segment_ids         [1, 1, 1, 1, 2, 2, 2]
completion_mask  [0, 0, 1, 1, 0, 1, 1]    positions           [0, 1, 2, 3, 0, 1, 2]
"""

from tpuprep.features.ops import Array, Features, ops_for

FEATURES = ("input_ids", "next_ids", "segment_ids", "positions", "completion_mask", "prompt_ids", "prompt_mask")


def shifted_left(values: Array, count: int = 1, fill: int = 0) -> Array:
    return ops_for(values).pad(values[:, count:], [[0, 0], [0, count]], constant_values=fill)


def prompt_alone(features: Features, pad_id: int) -> Features:
    """The first prompt of each row, padded on the left for generating."""
    ops, ids = ops_for(features["source_ids"]), features["source_ids"]
    lengths = ops.sum(ops.cast(_segments(features, "source") == 1, "int32"), 1, keepdims=True)
    places = ops.range(ids.shape[1]) - (ids.shape[1] - lengths)
    prompt = ops.where(places >= 0, ops.take_in_rows(ids, ops.maximum(places, 0)), pad_id)
    return {"prompt_ids": ops.cast(prompt, "int32"), "prompt_mask": ops.cast(places >= 0, "int32")}


def sequence(features: Features, pad_id: int, after_end: int) -> Features:
    """`after_end` counts the tokens that a chat template puts after the end token, which take no loss."""
    ops, width = ops_for(features["source_ids"]), features["source_ids"].shape[1]
    segments = ops.concat([_segments(features, side) for side in ("source", "target")], 1)
    ranks = ops.cast(ops.where(segments > 0, segments, width + 1), "int64")
    origins = ops.argsort(ranks * (2 * width) + ops.cast(ops.range(2 * width), "int64"))[:, :width]
    segments = ops.take_in_rows(segments, origins)
    ids = ops.take_in_rows(ops.concat([features["source_ids"], features["target_ids"]], 1), origins)
    ids = ops.where(segments > 0, ids, pad_id)

    places = ops.range(width)
    is_start = segments != ops.pad(segments[:, :-1], [[0, 0], [1, 0]])
    starts = ops.argsort(places + ops.where(is_start, 0, width))
    positions = places - ops.take_in_rows(starts, ops.maximum(segments - 1, 0))
    takes_loss = (origins >= width) & (segments > 0) & (shifted_left(segments, after_end) == segments)
    found = {
        "input_ids": ids,
        "next_ids": ops.where(shifted_left(segments) == segments, shifted_left(ids, fill=pad_id), pad_id),
        "segment_ids": segments,
        "positions": ops.where(segments > 0, positions, 0),
        "completion_mask": takes_loss,
    }
    return {name: ops.cast(value, "int32") for name, value in found.items()}


def _segments(features: Features, side: str) -> Array:
    return features.get(f"{side}_segment_ids", features[f"{side}_mask"])
