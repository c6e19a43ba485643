"""From the way that a user or a corpus names a language to a model's own code for it."""

import re
from collections.abc import Collection

import babel
import langcodes

from beam_pipeline.readers.tables.languages import matching_codes
from tpuprep.errors import UsageError, suggest

_SHOWN = 8


def model_code(option: str, name: str, codes: Collection[str], model: str, written: bool = True) -> str:
    """`written` is false where the codes say what is spoken, whatever its script."""
    if len(found := matching_codes(name, codes, written)) == 1:
        return found[0]
    if found:
        raise UsageError(f"{option} {name} can mean several languages of {model}. Give one of: {', '.join(found)}.")
    if others := matching_codes(re.split("[-_]", name)[0], codes):
        raise UsageError(
            f"{option} {name}: {model} has no code for that script or region. "
            f"If {' or '.join(others)} will do, give it."
        )
    raise UsageError(f"{option} {name} is no language of {model}.{suggest(name, codes)} {some_of(codes)}")


def some_of(codes: Collection[str]) -> str:
    return f"Its codes are {', '.join(list(codes)[:_SHOWN])}{' and others' * (len(codes) > _SHOWN)}."


def english_name(code: str) -> str:
    """For a prompt: fra_Latn -> French, pt_BR -> Brazilian Portuguese. What is no known code stays as it is."""
    english = babel.Locale("en")
    if (
        not langcodes.tag_is_valid(code)
        or (tag := langcodes.get(code).simplify_script()).language not in english.languages
    ):
        return code
    if whole := english.languages.get(str(tag).replace("-", "_")):
        return whole
    details = ", ".join(
        filter(None, [english.scripts.get(tag.script or ""), english.territories.get(tag.territory or "")])
    )
    return english.languages[tag.language] + f" ({details})" * bool(details)
