"""From the lines of an SRT or WebVTT file to what is said when."""

from beam_pipeline.readers.audio.captions.cues import Cue, parse_cues
from beam_pipeline.readers.audio.captions.repeats import without_repeats
from beam_pipeline.readers.audio.captions.speakers import without_speaker_labels


def spoken_cues(lines: list[str], is_webvtt: bool) -> list[Cue]:
    """Cues that have each spoken word once. A malformed one stays among them, with its `problem`."""
    is_youtube_s = "Kind: captions" in lines[:4] and any("><c" in line for line in lines)
    return without_repeats(without_speaker_labels(parse_cues(lines, is_webvtt)), is_youtube_s)
