"""WMT's test sets from 2021 on: one XML file, in which each document has its source and any references."""

import collections
import dataclasses
import re
from collections.abc import Iterator
from xml.parsers import expat

from beam_pipeline.files import storage
from beam_pipeline.readers.base import NO_REFERENCE, Input, Section, rejected
from beam_pipeline.readers.tables.languages import matching_codes
from beam_pipeline.readers.text.base import TextReader
from beam_pipeline.readers.text.sgm import MOST_BYTES
from beam_pipeline.rows.table import OTHER_COLUMN, Row
from tpuprep.errors import TpuprepError, size_text

_START = re.compile(r"\s*(<[?!][^>]*>\s*)*<dataset\b.*<src\b", re.S)


@dataclasses.dataclass
class _Text:
    """A document's source or one of its references. `segments` has the id, the line and the pieces of text of each."""

    language: str
    translator: str
    segments: list[tuple[str, int, list[str]]] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class _Document:
    attributes: dict[str, str]
    source: _Text | None = None
    references: list[_Text] = dataclasses.field(default_factory=list)


class WmtXml(TextReader):
    """`--target-column` picks the references by their language or translator, and `--source-column` the sources."""

    name = "wmt-xml"
    obeys = ("source_column", "target_column")

    def __init__(self, input: Input) -> None:
        super().__init__(input)
        pairs = [
            (doc.source, reference) for doc in self._documents() if doc.source for reference in self._references(doc)
        ]
        kinds = sorted({(source.language, reference.language) for source, reference in pairs})
        if len(kinds) != 1:
            found = ", ".join(map("-".join, kinds)) or "no such references"
            raise TpuprepError(
                f"{input.path} has {found}. Name a pair that it has with --source-column and --target-column."
            )
        self._pair = kinds[0]
        counts = collections.Counter(id(source) for source, _ in pairs)
        if max(counts.values()) > 1:
            names = sorted({reference.translator for _, reference in pairs})
            raise TpuprepError(
                f"{input.path} has references by {', '.join(names)}. Name one, as in --target-column {names[0]}."
            )

    @classmethod
    def recognises(cls, input: Input) -> bool:
        is_xml = not input.target and ".xml" in input.path[-8:] and storage.stat(input.path)
        return bool(is_xml and _START.match(input.text_file(input.path).head))

    def describe(self) -> str:
        return f"wmt-xml, from {self._pair[0]} to {self._pair[1]}"

    def _references(self, document: _Document) -> list[_Text]:
        source, target = (self.input.options.columns.get(side) for side in ("source", "target"))
        if "testsuite" in document.attributes or not document.source:
            return []
        if source and not matching_codes(source, [document.source.language]):
            return []
        return [
            reference
            for reference in document.references
            if target in (None, reference.translator) or matching_codes(target or "", [reference.language])
        ]

    def read(self, section: Section) -> Iterator[Row]:
        path = self.input.path
        for document in self._documents():
            if not document.source or document.source.language != self._pair[0]:
                continue
            references = self._references(document)
            targets = {number: "".join(pieces) for reference in references for number, _, pieces in reference.segments}
            for number, line, pieces in document.source.segments:
                name = f"{self.input.prefix}{storage.name_of(path)}:{document.attributes.get('id')}#{number}"
                row = {"id": name, "location": f"{path}:{line}", "line": line, "source": "".join(pieces).strip()}
                row |= {OTHER_COLUMN + key: document.attributes.get(key) for key in ("origlang", "domain")}
                if "testsuite" in document.attributes or (document.references and not references):
                    yield rejected(row, NO_REFERENCE, "its document is a test suite, or has other references")
                elif number in targets:
                    yield row | {"target": targets[number].strip()}
                else:
                    yield rejected(row, "no_partner", f"its document has no reference for segment {number}")

    def _documents(self) -> list[_Document]:
        path, parser = self.input.path, expat.ParserCreate()
        documents: list[_Document] = []
        inside: list[str] = []
        texts: list[_Text] = []

        def is_wanted() -> bool:
            return any(inside[n] == "doc" and inside[n + 1] in ("src", "ref") for n in range(min(len(inside) - 1, 3)))

        def start(name: str, attributes: dict[str, str]) -> None:
            inside.append(name)
            if name == "doc":
                documents.append(_Document(attributes))
            elif name in ("src", "ref") and inside[-2:-1] == ["doc"]:
                texts.append(_Text(attributes.get("lang", ""), attributes.get("translator", "")))
                if name == "src":
                    documents[-1].source = texts[-1]
                else:
                    documents[-1].references.append(texts[-1])
            elif name == "seg" and is_wanted():
                number = attributes.get("id") or str(len(texts[-1].segments) + 1)
                texts[-1].segments.append((number, parser.CurrentLineNumber, []))

        def characters(data: str) -> None:
            if "seg" in inside[:8] and is_wanted():
                texts[-1].segments[-1][2].append(data)

        def refuse_entities(*_: object) -> None:
            raise TpuprepError(f"{path} declares an entity, which is never expanded. Write its text out.")

        parser.StartElementHandler, parser.EndElementHandler = start, lambda _: inside.pop()
        parser.CharacterDataHandler, parser.EntityDeclHandler = characters, refuse_entities
        try:
            for text, _ in self.input.text_file(path).texts():
                parser.Parse(text)
                if parser.CurrentByteIndex > MOST_BYTES:
                    raise TpuprepError(
                        f"{path} is past the limit of {size_text(MOST_BYTES)} for XML. Divide it in two."
                    )
            parser.Parse("", True)
        except expat.ExpatError as error:
            raise TpuprepError(f"{path}:{error.lineno} is not valid XML ({error}). Download it again.") from None
        return documents
