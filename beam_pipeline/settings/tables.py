"""The settings of jobs that read text files and tables."""

import codecs
import dataclasses
from collections.abc import Sequence

from beam_pipeline.settings.base import Settings
from beam_pipeline.settings.options import COLUMN, DATA, GRAPH, READING, option
from beam_pipeline.settings.splits import parse_input
from tpuprep.errors import UsageError
from tpuprep.manifest import FEATURE_NAME, TRAIN

TABLES = ("table", "csv", "tsv", "jsonl", "parquet")  # One reader; the others say what kind of table.
KEPT_KINDS = ("text", "int", "float", "label")


@dataclasses.dataclass(frozen=True, kw_only=True)
class TableSettings(Settings):
    encoding: str | None = option(
        None, DATA, "The encoding of all text; by default UTF-8, or UTF-16 or -32", metavar="NAME"
    )
    encoding_of: Sequence[str] = option(
        (), DATA, "The encoding of one file or folder; repeatable", metavar="PATH=NAME", repeated=True, path=True
    )
    separator: str = option(
        "auto", DATA, "What separates a table's fields", choices=("auto", "tab", "comma", "semicolon", "pipe")
    )
    quotes: str = option("auto", DATA, "Whether quotes enclose fields or are text", choices=("auto", "csv", "text"))
    header: str = option("auto", DATA, "Whether a table's first row names its columns", choices=("auto", "yes", "no"))
    hub_config: str | None = option(
        None, DATA, "Which of the configurations in a hub dataset's README.md to read", metavar="NAME"
    )
    id_column: str | None = option(None, DATA, f"A table's ids: {COLUMN}, or none", metavar="COLUMN")
    split_column: str | None = option(None, DATA, f"A table's splits: {COLUMN}, or none", metavar="COLUMN")
    keep: Sequence[str] = option(
        (), GRAPH, "Store these columns, or speaker, too; as text unless said", metavar="NAME[:int|float|label],..."
    )

    def check(self) -> None:
        super().check()
        for name in (self.encoding or "utf-8", *self.encodings().values()):
            try:
                codecs.getincrementaldecoder(name)
                "".encode(name)
            except LookupError:
                raise UsageError(f"The encoding {name} is unknown. Give a name such as cp1252 or gb18030.") from None
        self.kept_columns()

    def encodings(self) -> dict[str, str]:
        """`encoding_of`, by path."""
        pairs = [text.rpartition("=")[::2] for text in self.encoding_of]
        if not all(path and name for path, name in pairs) or len(dict(pairs)) < len(pairs):
            raise UsageError("--encoding-of takes PATH=NAME, as in old.tsv=cp1252, and each path once.")
        return dict(pairs)

    def other_columns(self) -> dict[str, str]:
        """The columns that a reader passes on as they are, each with the flag that names it."""
        return dict.fromkeys(self.kept_columns(), "--keep")

    def kept_columns(self) -> dict[str, str]:
        """`keep`, as each column's kind by its name."""
        kinds: dict[str, str] = {}
        for text in self.keep:
            name, _, kind = (piece.strip() for piece in text.partition(":"))
            if kind and kind not in KEPT_KINDS:
                raise UsageError(f"--keep {text}: there is no kind {kind!r}. Give one of: {', '.join(KEPT_KINDS)}.")
            if name in kinds or not FEATURE_NAME.fullmatch(name):
                raise UsageError(
                    f"--keep {text}: give each name once, in ASCII letters, digits, '_', '.' and '-'. "
                    "A column called 'Up Votes' can be kept as up_votes."
                )
            kinds[name] = kind or "text"
        return kinds


@dataclasses.dataclass(frozen=True, kw_only=True)
class PairSettings(TableSettings):
    target: Sequence[str] = option(
        (),
        DATA,
        "The other side of each --input, where it is separate",
        metavar="[SPLIT=]PATH",
        repeated=True,
        path=True,
        of_one_run=True,
    )
    source_column: str | None = option(None, READING, f"A table's source: a language, {COLUMN}", metavar="COLUMN")
    target_column: str | None = option(None, READING, f"A table's target: a language, {COLUMN}", metavar="COLUMN")

    def input_paths(self) -> list[str]:
        return [*super().input_paths(), *(parse_input(text)[1] for text in self.target)]

    def check(self) -> None:
        super().check()
        sources, targets = ([parse_input(text)[0] or TRAIN for text in side] for side in (self.input, self.target))
        for split in dict.fromkeys(targets):
            if sources.count(split) != targets.count(split):
                raise UsageError(
                    f"The {split} split has {sources.count(split)} --input and {targets.count(split)} --target. "
                    "Give one --target for each, in the same order and with the same SPLIT=."
                )
