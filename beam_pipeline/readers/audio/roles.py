"""Which column of an audio table holds what."""

import dataclasses
from collections.abc import Collection

from beam_pipeline.readers.audio import channels, times
from beam_pipeline.readers.base import ReadingOptions
from beam_pipeline.readers.tables import columns, contents, split_column
from beam_pipeline.readers.tables.base import Table, has_audio_suffix, key_of, words_of
from beam_pipeline.readers.tables.columns import keys


@dataclasses.dataclass(frozen=True)
class Role:
    """Something that a column may hold.

    Attributes:
        word: The first word of the flag that names its column.
        names: Its usual names.
        rarer_names: Names that count only where no column has a usual one.
    """

    word: str
    what: str
    names: tuple[str, ...]
    rarer_names: tuple[str, ...] = ()


_PATHS = "audio_filepath wav_filename file_name file_path audio_path wav_path audio_file path file audio wav clip"
# The names of a column that holds the path of each transcript, and not its text.
TRANSCRIPT_FILES = keys(
    "text_filepath text_path text_file txt_path transcript_filepath transcript_path transcript_file"
)
_OF_SEVERAL_LABELS = keys("labels tags classes categories keywords")
ROLES = {
    "audio": Role("audio", "the audio paths", keys(_PATHS)),
    "label": Role("label", "the labels", keys("label class category keyword word command class_name label_name cls")),
    "transcript": Role(
        "text", "the transcripts", keys("text sentence transcript transcription txt words"), ("wrd", *TRANSCRIPT_FILES)
    ),
    "source_audio": Role("source", "the source audio", keys("source src source_audio src_audio source_path input")),
    "target_audio": Role("target", "the target audio", keys("target tgt target_audio tgt_audio target_path output")),
}
OPTIONAL_ROLES = {
    "given_id": Role("id", "the ids", keys("utt_id utterance_id utt key")),
    "speaker": Role("speaker", "the speakers", keys("speaker speaker_id client_id spk spk_id"), keys("speaker_name")),
}
SKIP = keys("_skipme")  # NeMo's mark on a row that is not to be trained on.
HEADER_NAMES = frozenset(name for role in ROLES.values() for name in role.names + role.rarer_names)
# A column with one of these words in its name is no transcript, even if no other column is left.
_NOT_TRANSCRIPTS = {
    "speaker",
    "gender",
    "sex",
    "age",
    "accent",
    "language",
    "lang",
    "locale",
    "channel",
    "id",
    "url",
    "skipme",
}


def is_of_interest(name: str) -> bool:
    """Whether a column of this name could be read, or would be listed as unused."""
    optional = any(key_of(name) in role.names + role.rarer_names for role in OPTIONAL_ROLES.values())
    optional |= key_of(name) in (*SKIP, *channels.NAMES)
    return optional or key_of(name) in HEADER_NAMES or times.speaks_of_time(name) or split_column.speaks_of_splits(name)


def given_columns(table: Table, options: ReadingOptions, fields: Collection[str]) -> dict[str, int]:
    """The columns that the user named."""
    picked = {}
    for name, role in ({field: ROLES[field] for field in fields} | OPTIONAL_ROLES).items():
        if (value := options.columns.get(role.word)) and not (name in OPTIONAL_ROLES and columns.is_off(value)):
            picked[name] = columns.chosen(table, columns.option_for(role.word), value)
    return picked


def choose_columns(
    table: Table, options: ReadingOptions, fields: tuple[str, ...], picked: dict[str, int]
) -> dict[str, int]:
    """Adds to `picked` the column of each of the job's fields and, where there are any, of ids, speakers and splits."""
    picked = _with_clips(table, fields, picked)
    for name, role in OPTIONAL_ROLES.items():
        if name not in picked and role.word not in options.columns and (found := _named(table, role, picked.values())):
            picked[name] = found[0]
    if (column := split_column.by_name(table, options.columns.get("split"), picked.values(), True)) is not None:
        picked["subset"] = column
    for field in (field for field in fields if field not in picked):
        role, found = ROLES[field], _named(table, ROLES[field], picked.values())
        if field == "label" and options.tables.takes_lists:
            found = columns.named(table, _OF_SEVERAL_LABELS) or found
        paths = [n for n in _free(table, picked) if any(map(has_audio_suffix, table.cells(n)))]
        if field.endswith("audio") and len(found) == 1:
            # A column of names without a suffix may lead to files too, but it would not do so beside one of paths.
            wanted = sum(name.endswith("audio") and name not in picked for name in fields)
            found += paths if found[0] not in paths and len(paths) >= wanted else []
        elif field.endswith("audio"):
            found = [column for column in found if column in paths] or paths
            found = found[:1] if len(found) == 2 and field == "source_audio" and "target_audio" not in picked else found
        elif not found:
            contents.refuse_lists(table, role.names, role.what)
            found = _left_over(table, options, field, picked)
        elif field == "transcript" and len(found) > 1:
            found = [column for column in found if table.first_cells(column)] or found
        if not found or (len(found) > 1 and not columns.are_copies(table, found)):
            raise columns.undecided(table, role.what, columns.option_for(role.word))
        picked[field] = found[0]
        if field == "transcript" and found[0] not in columns.named(table, TRANSCRIPT_FILES):
            contents.check_text(table, found[0], _free(table, picked), role.what, columns.option_for(role.word))
    if "subset" not in picked and "split" not in options.columns:
        unnamed = [n for n in _free(table, picked) if n not in columns.named(table, ROLES["label"].names)]
        picked |= {} if (column := split_column.by_values(table, unnamed)) is None else {"subset": column}
    return picked


def _with_clips(table: Table, fields: tuple[str, ...], picked: dict[str, int]) -> dict[str, int]:
    """Audio that the table holds comes before any column of paths, since those go stale."""
    picked = dict(picked)
    wanted = [field for field in fields if field.endswith("audio") and field not in picked]
    if table.clips:
        for left, field in zip(range(len(wanted), 0, -1), wanted, strict=True):
            free = [column for column in table.clips if column not in picked.values()]
            named = [column for column in _named(table, ROLES[field], picked.values()) if column in free]
            if len(named) != 1 and len(free) != left:
                raise columns.undecided(table, ROLES[field].what, columns.option_for(ROLES[field].word))
            picked[field] = named[0] if len(named) == 1 else free[0]
    return picked


def _named(table: Table, role: Role, taken: Collection[int]) -> list[int]:
    usual, rarer = (
        [n for n in columns.named(table, names) if n not in taken] for names in (role.names, role.rarer_names)
    )
    return usual or rarer


def _free(table: Table, picked: dict[str, int]) -> list[int]:
    taken = {*picked.values(), *table.clips, *table.clips.values()}
    return [column for column in range(table.width) if column not in taken]


def _left_over(table: Table, options: ReadingOptions, field: str, picked: dict[str, int]) -> list[int]:
    """The columns that could hold labels or transcripts, where none is named for them."""
    given_times = [
        options.columns[role] for role in times.ROLES if not columns.is_off(options.columns.get(role, "none"))
    ]
    free = [n for n in _free(table, picked) if n not in [columns.chosen(table, "", value) for value in given_times]]
    if names := table.names:
        free = [n for n in free if key_of(names[n]) not in SKIP]
        free = [n for n in free if not times.speaks_of_time(names[n]) and not split_column.speaks_of_splits(names[n])]
    if field == "transcript":
        free = [n for n in free if not columns.is_numeric(table, n)]
        free = [n for n in free if not names or _NOT_TRANSCRIPTS.isdisjoint(words_of(names[n]))]
    if len(free) > 1 and "subset" not in picked and "split" not in options.columns:
        return [column for column in free if column != split_column.by_values(table, free)]
    return free
