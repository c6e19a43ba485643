"""Findings in one text of an example: damage that shows in its characters, and what the corpus lacks."""

import re
import unicodedata
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from beam_pipeline.jobs.fields.texts import Texts
from beam_pipeline.jobs.findings.base import Inspector, Kind, quoted
from beam_pipeline.jobs.findings.languages import LanguageInspector
from beam_pipeline.jobs.vocabularies import unknown
from beam_pipeline.rows.byte_columns import offsets_of
from beam_pipeline.rows.counts import IndexCounts, Norms, ShardCounts
from beam_pipeline.rows.findings import Finding, Found
from beam_pipeline.rows.table import Rows, equal, flags
from tpuprep.errors import counted
from tpuprep.manifest import TRAIN, Manifest
from tpuprep.text_ops import any_token
from transforms.sequences import Side

_MARKUP = (
    r"</?[A-Za-z][\w:-]*(?:\s+[\w:-]+=[^<>]*)?\s*/?>|<!--|&(?:#\d+|#x[0-9A-Fa-f]+|[A-Za-z]{2,8});"
    r"|\{\\\w+|\\u[0-9A-Fa-f]{4}|\[\[[^\]]+\]\]|\{\{[^}]+\}\}|@-@|\w@@ "
)
_LOST = "[\ufffd\x80-\x9f]"  # What could not be decoded, and control characters that no text has.
_CODE_PAGES = ("cp1252", "cp1251", "cp1250", "mac_roman")
_SHOWN = 20


def _misread(first: int, last: int, code_page: str) -> str:
    return f"[{bytes(range(first, last + 1)).decode(code_page, 'ignore')}]"


# UTF-8 that was read by a code page has one of these. Only such texts are given to ftfy, which decides.
_MAY_BE_GARBLED = "|".join(
    [_LOST, "\xc3 ", *(_misread(0xC2, 0xC5, page) + _misread(0x80, 0xBF, page) for page in _CODE_PAGES)]
    + [_misread(0xC6, 0xF4, page) + _misread(0x80, 0xBF, page) + "[^ -~]" for page in _CODE_PAGES]
)


def text_inspectors(field: Texts) -> list[Inspector]:
    return [
        inspector for side in field.sides for inspector in (TextInspector(field, side), LanguageInspector(side.column))
    ]


class TextInspector(Inspector):
    kinds = {
        "garbled": Kind("Garbled encoding", 30),
        "markup": Kind("Left-over markup", 33),
        "unseen_characters": Kind("Characters that only evaluation has", 92, of_corpus=True),
        "unknown_tokens": Kind("The commonest unknown tokens", 93, of_corpus=True),
    }

    def __init__(self, field: Texts, side: Side) -> None:
        self._field, self._side, self.reads = field, side, field.made_from

    def judge(self, rows: Rows, norms: Norms) -> Iterator[Found]:
        """What the user's own cleaning mends is no finding."""
        column, reserved = self._side.column, self._side.tokenizer.reserved
        places = np.flatnonzero(flags(pc.match_substring_regex(rows[column], f"{_MARKUP}|{_MAY_BE_GARBLED}")))
        if not len(places):
            return
        from ftfy import badness

        texts = self._side.cleaning.mended(self._field.raw_text(rows.take(places), column))
        texts = tf.strings.regex_replace(texts, any_token(reserved), "") if reserved else texts
        for row, text in zip(places.tolist(), (encoded.decode() for encoded in texts.numpy()), strict=True):
            for kind, found in (
                ("garbled", re.findall(_LOST, text) or badness.BADNESS_RE.findall(text)),
                ("markup", re.findall(_MARKUP, text)),
            ):
                if found:
                    yield row, Finding(kind, len(found), f"the {column} has {quoted(found[0])}", len(found))

    def count(self, rows: Rows, splits: Collection[str], counts: IndexCounts) -> None:
        if len(splits) > 1:
            for split in rows["split"].unique().to_pylist():
                some = rows if (chosen := equal(rows, "split", split)).all() else rows.filter(chosen)
                counts.characters.update((self._side.column, split, character) for character in self._characters(some))

    def of_corpus(
        self, manifest: Manifest, index: IndexCounts, written: ShardCounts
    ) -> Iterator[tuple[str | None, Finding]]:
        column, name = self._side.column, self._side.name
        found: dict[str, set[str]] = {}
        for _, split, character in (key for key in index.characters if key[0] == column):
            found.setdefault(split, set()).add(character)
        if TRAIN in found:
            for split in sorted(found):
                if unseen := sorted(found[split] - found[TRAIN]):
                    detail = (
                        f"the {column} of {split} has {counted(len(unseen), 'character')} that train lacks: "
                        f"{', '.join(map(repr, unseen[:_SHOWN]))}{', ...' * (len(unseen) > _SHOWN)}"
                    )
                    yield split, Finding("unseen_characters", len(unseen), detail, len(unseen), {"characters": unseen})
        if tokens := unknown.commonest(written.tokens, name, _SHOWN):
            count = written.tokens.unknown[name]
            detail = f"{count:,} of {written.tokens.all[name]:,} {name} tokens are unknown"
            yield (
                None,
                Finding(
                    "unknown_tokens", count, detail + unknown.evidence(written.tokens, name), more={"tokens": tokens}
                ),
            )

    def _characters(self, rows: Rows) -> set[str]:
        """As the tokeniser gets them. Case is changed only for one of each."""
        side = self._side
        if self._field.is_changed(side):
            content = tf.strings.reduce_join(self._field.cleaned(rows, side)).numpy()
        else:
            content = _content(rows[side.column].combine_chunks())
        text = unicodedata.normalize("NFC", str(content, "utf-8"))
        seen = np.zeros(0x110000, bool)
        seen[
            np.frombuffer(text.encode(), np.uint8) if text.isascii() else np.frombuffer(text.encode("utf-32-le"), "<u4")
        ] = True
        distinct = tf.constant([" ".join(map(chr, np.flatnonzero(seen).tolist()))])
        return set((side.casing or side.tokenizer).normalised(distinct).numpy()[0].decode()) - {" "}


def _content(texts: pa.Array) -> memoryview:
    offsets = offsets_of(texts)
    return memoryview(texts.buffers()[2])[offsets[0] : offsets[-1]]
