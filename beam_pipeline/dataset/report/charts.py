"""The histograms of lengths, as what an SVG needs to draw them."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from beam_pipeline.dataset.report import words
from tpuprep.manifest import Manifest
from tpuprep.manifest_types import Split

_MOST_TICKS = 5


class Chart(NamedTuple):
    """Places are shares of the width and the height. A bar is its left edge, its width, its height and its title."""

    title: str
    caption: str
    unit: str
    bars: list[tuple[float, float, float, str]]
    length_ticks: list[tuple[float, str]]
    count_ticks: list[tuple[float, str]]


def charts(splits: Mapping[str, Split], manifest: Manifest) -> Iterator[Chart]:
    for name, split in splits.items():
        for feature, lengths in split["lengths"].items():
            yield _chart(name, split, feature, lengths, manifest)


def _chart(name: str, split: Split, feature: str, lengths: Mapping[str, Any], manifest: Manifest) -> Chart:
    full, waveform = manifest["graph"]["outputs"][feature]["shape"][0], feature.replace("spectrogram", "waveform")
    clip = manifest["graph"]["inputs"].get(waveform)
    scale, unit = (clip["samples"] / clip["sample_rate"] / full, "seconds") if clip else (1, "tokens")
    spread = f"{lengths['shortest'] * scale:.4g} to {lengths['longest'] * scale:.4g} {unit}"
    if audio := split.get("audio", {}).get(waveform):
        average = audio["seconds"] / split["examples"]
        spread = f"{audio['shortest']:.2f} to {audio['longest']:.2f} s, {average:.2f} s on average"

    counts, step = lengths["counts"], lengths["step"] * scale
    width, count_step = len(counts) * step, max(_tick_step(max(counts)), 1)
    height = math.ceil(max(counts) / count_step) * count_step
    length_step = _tick_step(width) if clip else max(_tick_step(width), 1)
    bars = [
        (number * step / width, step / width, count / height, f"from {number * step:.4g} {unit}: {count:,}")
        for number, count in enumerate(counts)
        if count
    ]
    return Chart(
        title=f"{words.subject(feature, manifest).capitalize()} lengths in {words.short(name)}",
        caption=f"{spread}; {1 - split['real_share'][feature]:.1%} of what is stored is padding",
        unit=unit,
        bars=bars,
        length_ticks=[(tick / width, f"{tick:,g}") for tick in _ticks(length_step, width)],
        count_ticks=[(tick / height, _count_text(tick)) for tick in _ticks(count_step, height)],
    )


def _tick_step(most: float) -> float:
    """1, 2 or 5 times a power of ten."""
    power = 10 ** math.floor(math.log10(most / _MOST_TICKS))
    return next(power * times for times in (1, 2, 5, 10) if most / (power * times) <= _MOST_TICKS)


def _ticks(step: float, most: float) -> list[float]:
    return [number * step for number in range(int(most / step + 1e-9) + 1)]


def _count_text(count: float) -> str:
    return f"{count / 1e6:g} M" if count >= 1e6 else f"{count:,.0f}"
