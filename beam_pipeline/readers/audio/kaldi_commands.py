"""The file that a `wav.scp` command only converts. No command is ever run."""

import posixpath
import re
import shlex
from typing import NamedTuple

# Options that change the encoding, or nothing, and not the sound: without a value, and with one.
_FLAC = re.compile(r"-[cds]+|--(stdout|decode|silent|totally-silent)")
_SOX_PLAIN = re.compile(r"-[qDGR]|-V\d?|-[rb]\d+k?|-c1|--no-dither")
_SOX_VALUED = ("-t", "-r", "-b", "-e", "--type", "--rate", "--bits", "--encoding")
_FFMPEG_PLAIN = ("-y", "-vn", "-nostdin", "-hide_banner", "-nostats")
_FFMPEG_VALUED = ("-v", "-loglevel", "-f", "-ar", "-acodec", "-c:a", "-ab", "-b:a", "-threads")


class Conversion(NamedTuple):
    """A file, and the channel of it that is taken, counted from 1."""

    path: str
    channel: int | None = None


def conversion_in(command: str) -> Conversion | None:
    """'flac -c -d -s a.flac |' reads a.flac. None for anything that might do more, such as trim or mix."""
    body = command.strip().removesuffix("|")
    if re.search(r"[|;&<>`$\n]", body):
        return None
    try:
        program, *words = shlex.split(body)
    except ValueError:
        return None
    channel = None
    match posixpath.basename(program):
        case "flac":
            rest = [word for word in words if not _FLAC.fullmatch(word)]
            file = rest[0] if len(rest) == 1 else None
        case "sox":
            rest = _without(words, _SOX_VALUED, ("-c", "1"))
            rest = [word for word in rest if not _SOX_PLAIN.fullmatch(word)]
            # A rate before the file overrides the file's own.
            plain = (
                len(rest) == 2
                and rest[1] == "-"
                and not any(re.match("-r|--rate", w) for w in words[: words.index(rest[0])])
            )
            file = rest[0] if plain else None
        case "ffmpeg":
            rest = [word for word in _without(words, _FFMPEG_VALUED, ("-ac", "1")) if word not in _FFMPEG_PLAIN]
            file = rest[1] if len(rest) == 3 and rest[0] == "-i" and rest[2] in ("-", "pipe:", "pipe:1") else None
        case "sph2pipe":
            plain_options = re.fullmatch(r"(?:(?:-f (?:wav|rif|sph)|-p|-c ?([12])) )*", " ".join([*words[:-1], ""]))
            file = words[-1] if words and plain_options else None
            channel = int(plain_options[1]) if plain_options and plain_options[1] else None
        case _:
            file = None
    return Conversion(file, channel) if file and not file.startswith("-") else None


def _without(words: list[str], valued: tuple[str, ...], mono: tuple[str, str]) -> list[str]:
    rest, place = [], 0
    while place < len(words):
        if words[place] in valued or tuple(words[place : place + 2]) == mono:
            place += 2
        else:
            rest.append(words[place])
            place += 1
    return rest
