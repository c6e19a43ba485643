"""Which files of a folder are its tables, and which split each is."""

from beam_pipeline import storage
from beam_pipeline.readers import listing
from beam_pipeline.splits import subset_in
from beam_pipeline.tables import table_stem
from tpuprep.errors import TpuprepError

_NOTES = ("readme", "license", "licence", "about", "changelog", "citation", "speakers", "chapters", "dataset_info")


def table_names(folder: str) -> list[str]:
    stems = {name: table_stem(name) for name in listing.visible(folder, None)[1]}
    return [name for name, stem in stems.items() if stem and not stem.lstrip("_").lower().startswith(_NOTES)]


def table_files(path: str) -> dict[str, str | None]:
    """The tables that an input stands for, each with its subset: itself, a folder's only one, or one for each split."""
    if not storage.is_folder(path):
        return {path: None}
    names = table_names(path)
    by_split: dict[str, str | None] = {
        f"{path}/{name}": subset for name in names if (subset := subset_in(table_stem(name) or ""))
    }
    if names and (len(by_split) == len(names)):
        return by_split
    if len(names) == 1:
        return {f"{path}/{names[0]}": None}
    found = f"it has {', '.join(names[:8])}" if names else "it has no table"
    raise TpuprepError(f"{path}: cannot tell which files to read; {found}. Give each with --input [SPLIT=]{path}/FILE.")
