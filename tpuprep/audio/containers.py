"""Recognising audio by its first bytes."""

import re

SUFFIXES = frozenset(
    {".wav", ".wave", ".rf64", ".w64", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".aif", ".aiff", ".aifc"}
    | {".m4a", ".mp4", ".aac", ".webm", ".weba", ".mka", ".mkv", ".mov", ".au", ".snd", ".caf", ".sph"}
    | {".amr", ".awb", ".3gp", ".3gpp", ".3g2", ".3ga", ".m4b", ".m4r", ".m4v", ".wma", ".wmv", ".asf", ".avi", ".flv"}
    | {".mp2", ".mpg", ".mpeg", ".vob", ".mts", ".m2ts", ".ac3", ".eac3", ".wv", ".ape", ".tta", ".spx", ".ogv", ".mxf"}
)
HEAD_BYTES = 512  # Enough to tell every container.

# The names are FFmpeg's. Naming the demuxer keeps FFmpeg from following a playlist that poses as a clip.
_SIGNATURES = {
    "wav": rb"(?:RIFF|RIFX|RF64|BW64)....WAVE",
    "flac": rb"fLaC",
    "ogg": rb"OggS",
    "aiff": rb"FORM....AIF[FC]",
    "au": rb"\.snd|dns\.",
    "caf": rb"caff",
    "w64": rb"riff\x2e\x91\xcf\x11",
    "nistsphere": rb"NIST_1A",
    "mp4": rb"....ftyp(?!heic|heix|mif1|avif)|\x00...(?:moov|mdat|wide)",
    "matroska": rb"\x1a\x45\xdf\xa3",
    "amr": rb"#!AMR",
    "asf": rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",
    "avi": rb"RIFF....AVI ",
    "flv": rb"FLV\x01",
    "mpeg": rb"\x00\x00\x01\xba",
    "mpegts": rb"G\x40.{186}G.{187}G|....G\x40.{190}G.{191}G",
    "mxf": rb"\x06\x0e\x2b\x34\x02\x05",
    "rm": rb"\.RMF\x00|\.ra\xfd",
    "voc": rb"Creative Voice File",
    "wv": rb"wvpk",
    "ape": rb"MAC .[\x0e\x0f]",
    "tta": rb"TTA1",
    "ac3": rb"\x0b\x77",
    "aac": rb"\xff[\xf0\xf1\xf8\xf9]",
    "mp3": rb"ID3|\x00*\xff[\xe2\xe3\xf2-\xf5\xfa-\xfd]",
}
_PATTERN = re.compile(b"|".join(b"(?P<%b>%b)" % (name.encode(), sign) for name, sign in _SIGNATURES.items()), re.S)


def container(head: bytes) -> str | None:
    """The container that a file with these first bytes is in, or None if it is no audio."""
    match = _PATTERN.match(head)
    return match.lastgroup if match else None
