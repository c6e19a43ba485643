"""`--config`: YAML with the flags' names, or the `dataset.json` of a finished run."""

import dataclasses
import json
import re
import shlex
from collections.abc import Callable, Collection
from typing import Any

import yaml

from beam_pipeline.files import storage
from beam_pipeline.jobs.batches import batches_of
from beam_pipeline.settings import Settings
from beam_pipeline.settings.base import is_built_in
from beam_pipeline.settings.options import STORAGE, convert, default_of, flag, is_function
from tpuprep.errors import UsageError, size_text, suggest

MOST_BYTES = 50_000_000
MOST_NESTING = 8
_OF_ANY_MODEL = ("model_revision", "fft_length", "min_hz", "max_hz")
_NOTHING = ("", "~", "null", "Null", "NULL")


def read_config(
    path: str, kind: type[Settings], beam_flags: Callable[[], dict[str, bool]], flags: Collection[str]
) -> tuple[dict[str, Any], list[str]]:
    """The settings in the file, and Beam's options in it as flags. `flags` are the settings that the command gives."""
    fields = {field.name: field for field in dataclasses.fields(kind)}
    values: dict[str, Any] = {}
    beam_args = []
    for place, key, value in _entries(path, kind, flags):
        name = re.sub(r"[-\s]", "_", key.strip().lstrip("-")).lower()
        if name.startswith("no_") and name[3:] in fields and fields[name[3:]].type is bool:
            name, value = name[3:], not convert(fields[name[3:]], value)
        if name in values:
            raise UsageError(f"{place}: {key} is set twice. Keep one.")
        try:
            if name in fields:
                values[name] = convert(fields[name], value)
            elif name in ("dry_run", "verbose"):
                values[name] = convert(fields["overwrite"], value)
            elif beam_flags().get(f"--{name}"):
                beam_args += [f"--{name}={item}" for item in (value if isinstance(value, list) else [value])]
            elif f"--{name}" in beam_flags():
                beam_args += [f"--{name}"] * convert(fields["overwrite"], value)
            else:
                known = [flag(known)[2:] if "_" not in key else known for known in fields]
                raise UsageError(f"{kind.job} has no option {key}.{suggest(key, known)}")
        except UsageError as error:
            raise UsageError(
                f"{place}: {str(error).replace('--overwrite', key) if name != 'overwrite' else error}"
            ) from None
    return values, beam_args


def _entries(path: str, kind: type[Settings], flags: Collection[str]) -> list[tuple[str, str, Any]]:
    """Each entry's place, key and value."""
    if (entry := storage.stat(storage.absolute(path))) is None:
        raise UsageError(f"--config {path} does not exist, or is a folder. Check the path.")
    if entry.size > MOST_BYTES:
        raise UsageError(f"--config {path} is larger than the limit of {size_text(MOST_BYTES)}. Check the path.")
    content = storage.read(entry.path)
    try:
        parsed = json.loads(content)
    except (ValueError, RecursionError):
        return _yaml_entries(path, content)
    if not isinstance(parsed, dict):
        raise _no_mapping(path)
    if "format_version" in parsed:
        parsed = _recorded_settings(path, parsed, kind, flags)
    return [(path, key, value) for key, value in parsed.items()]


def _recorded_settings(
    path: str, manifest: dict[str, Any], kind: type[Settings], flags: Collection[str]
) -> dict[str, Any]:
    """A `dataset.json` may come from anyone, so it never has code loaded: that takes the user's own word."""
    if manifest.get("job") != kind.job or not isinstance(manifest.get("settings"), dict):
        raise UsageError(f"{path} is from `tpuprep {manifest.get('job')}`. Run that job with it.")
    settings = _settings_now(path, manifest, flags)
    fields, recorded = {field.name: field for field in dataclasses.fields(kind)}, {}
    # What one model has decided does not hold for another.
    of_model = (
        [*manifest["model"].get("settings", ()), *_OF_ANY_MODEL] if "model" in manifest and "model" in flags else []
    )
    for name, value in (item for item in settings.items() if item[0] not in of_model):
        if name not in fields:  # Beam's own options can name code too.
            raise UsageError(f"{path} has the setting {name!r}, which this tpuprep lacks. Upgrade tpuprep.")
        names_code = is_function(fields[name]) or (name == "format" and not is_built_in(value, kind.formats))
        if value and names_code and name not in flags:
            raise UsageError(
                f"{path} was made with code that is not tpuprep's, and naming it there does not run it. "
                f"If you trust it, add {flag(name)} {shlex.quote(str(value))}."
            )
        # It lists every setting, so a default there is no choice, but for what a reused graph would otherwise decide.
        if name not in flags and (
            value != default_of(fields[name]) or fields[name].metadata["option"].scope == STORAGE
        ):
            recorded[name] = value
    return {name: value for name, value in recorded.items() if value != []}


def _settings_now(path: str, manifest: Any, flags: Collection[str]) -> dict[str, Any]:
    """Those of the last update, if there was one. No one command makes a dataset that was changed in other ways."""
    batches = list(batches_of(manifest).values())
    if (len(batches) > 1 or manifest.get("removals")) and not {"input", "append", "update"} & set(flags):
        raise UsageError(
            f"{path} is of a dataset that has had an --append, a removal or a subset, so its settings alone would make "
            "another one. Its report has the commands. To use the settings for some input, give --input."
        )
    return batches[0]


def _yaml_entries(path: str, content: bytes) -> list[tuple[str, str, Any]]:
    try:
        if b"\0" not in content:  # Text pasted from a web page has no-break spaces where YAML wants plain ones.
            content = content.replace(":\xa0".encode(), b": ")
        # Composed and not constructed, so that `yes`, `no` and `007` stay text until the option's type is known.
        root = yaml.compose(content, yaml.BaseLoader)
    except yaml.reader.ReaderError as error:
        raise UsageError(f"{path} is not UTF-8 or UTF-16 text (at byte {error.position}). Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        advice = (
            "Use spaces instead of tabs"
            if "\\t" in str(error.problem)
            else "Mend it, and put odd values in 'single quotes'"
        )
        raise UsageError(f"{path}:{line} is not valid YAML ({error.problem}). {advice}.") from None
    except RecursionError:
        raise _too_deep(path) from None
    if root is not None and not isinstance(root, yaml.MappingNode):
        raise _no_mapping(path)
    seen: set[int] = set()

    def plain(node: yaml.Node, depth: int) -> Any:
        if isinstance(node, yaml.ScalarNode):
            return None if node.style is None and node.value in _NOTHING and depth == 1 else node.value
        if depth > MOST_NESTING or (id(node) in seen and depth > 1):
            raise _too_deep(path)
        seen.add(id(node))
        if isinstance(node, yaml.SequenceNode):
            return [plain(item, depth + 1) for item in node.value]
        pairs = {str(plain(key, depth + 1)): plain(value, depth + 1) for key, value in node.value}
        if len(pairs) < len(node.value):
            raise UsageError(f"{path}:{node.start_mark.line + 1} has a name twice. Keep one, or give it a list.")
        return pairs

    entries = root.value if root else []
    return [(f"{path}:{key.start_mark.line + 1}", str(plain(key, 2)), plain(value, 1)) for key, value in entries]


def _no_mapping(path: str) -> UsageError:
    return UsageError(f"{path} must hold `option: value` lines, with a space after each colon.")


def _too_deep(path: str) -> UsageError:
    return UsageError(f"{path} nests deeper than the limit of {MOST_NESTING} levels. No option needs more than two.")
