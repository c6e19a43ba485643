"""Whisper's labels on the trainer's side: drawing whether a window has its timestamps, and a prompt."""

import math
import re
from typing import NamedTuple

from tpuprep.errors import UsageError
from tpuprep.features.ops import Array, Features, ops_for, sequence_mask
from tpuprep.manifest import Manifest


class Odds(NamedTuple):
    timestamps: float
    prompt: float


def checked_odds(manifest: Manifest, timestamps: float | None, prompt: float) -> Odds | None:
    """None if the stored labels stay as they are."""
    has_windows = bool(manifest["settings"].get("timestamps"))
    odds = Odds(float(has_windows) if timestamps is None else timestamps, prompt)
    for name, value in odds._asdict().items():
        if not 0 <= value <= 1:
            raise UsageError(f"{name}_odds is {value}. Give the share of the examples, from 0 to 1.")
        if value and not has_windows:
            raise UsageError(f"{name}_odds needs a dataset that was prepared for Whisper with --timestamps.")
    return odds if has_windows and odds != (1, 0) else None


def check_inputs(tensors: Features, manifest: Manifest) -> None:
    """The graph takes the languages and times that go with transcripts on trust, so `transform` looks at them first."""
    known = manifest["graph"]["inputs"]
    if "model" not in manifest:
        return
    if "language_code" in known:
        given = {code.decode() for code in tensors["language_code"].numpy()} if "language_code" in tensors else {""}
        if not given <= set(known["language_code"]["choices"]):
            raise UsageError("Each transcript needs its language_code, as the model spells it, such as en.")
    if "segment_times" in tensors:
        for text, times in zip(tensors["transcript"].numpy(), tensors["segment_times"].numpy(), strict=True):
            seconds = [float(time) if re.fullmatch(rb"\d+\.?\d*", time) else math.inf for time in times.split()]
            is_whole = len(seconds) == 2 * len(text.split(b"\n")) and seconds == sorted(seconds)
            if times and not (is_whole and seconds[-1] <= manifest["settings"]["max_seconds"]):
                raise UsageError(
                    f"segment_times is {times.decode()!r}. Give a start and an end for each line of the transcript, "
                    "in order, in seconds from the window's start."
                )


def drawn(stored: Features, manifest: Manifest, odds: Odds, seed: Array) -> Features:
    """The batch with new labels. With a prompt, they are longer, and the prompt takes no loss:

    decoder_input_ids  <|startofprev|>  so   <|startoftranscript|>  <|en|>  ...
    target_ids         so   <|startoftranscript|>  <|en|>  ...
    target_mask        0    0                      1       ...
    """
    model, target = manifest["model"], manifest["vocabularies"]["target"]
    ops = ops_for(stored["target_ids"])
    ids, prompt = ops.cast(stored["target_ids"], "int32"), ops.cast(stored["prompt_ids"], "int32")
    draws = ops.uniform([2, ids.shape[0], 1], seed)

    # Without timestamps, the first gives way to the token that says so, and the others are left out.
    untimed = (draws[0] >= odds.timestamps) & (ids > model["no_timestamps_id"]) & (ids <= model["last_timestamp_id"])
    is_first = untimed & (ops.cumsum(ops.cast(untimed, "int32"), 1) == 1)
    ids = ops.where(is_first, model["no_timestamps_id"], ids)
    is_label = sequence_mask(stored["target_length"], ids.shape[1]) & (is_first | ~untimed)

    width = min(ids.shape[1] + prompt.shape[1] + 1, model["most_tokens"]) if odds.prompt else ids.shape[1]
    room = width - 1 - ops.sum(ops.cast(is_label, "int32"), 1, keepdims=True)
    from_end = ops.cast(stored["prompt_length"], "int32")[:, None] - ops.range(prompt.shape[1])
    in_prompt = (draws[1] < odds.prompt) & (from_end > 0) & (from_end <= room)

    one = ops.ones_like(ids[:, :1])
    whole = ops.concat([one * model["previous_id"], prompt, one * target["start_id"], ids], 1)
    chosen = ops.concat([ops.any(in_prompt, 1, keepdims=True), in_prompt, one > 0, is_label], 1)
    # The places of the chosen tokens, in order, and then those of the others.
    places = ops.argsort(ops.range(whole.shape[1]) + ops.where(chosen, 0, whole.shape[1]))[:, : width + 1]
    tokens, lengths = ops.take_in_rows(whole, places), ops.sum(ops.cast(chosen, "int32"), 1) - 1
    real = sequence_mask(lengths, width)
    return stored | {
        "decoder_input_ids": ops.where(real, tokens[:, :-1], target["pad_id"]),
        "target_ids": ops.where(real, tokens[:, 1:], target["pad_id"]),
        "target_mask": ops.cast(real & (places[:, 1:] >= prompt.shape[1] + 2), "int32"),
        "target_length": lengths,
    }
