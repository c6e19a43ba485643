"""The token, such as <2fr>, that goes before a source and tells a model which language to give."""

import dataclasses
from collections.abc import Sequence

from beam_pipeline.jobs.fields.tokenizer_setup import TextOptions
from beam_pipeline.jobs.setup import Setup
from tpuprep.errors import UsageError
from tpuprep.vocabulary import parse_tokens
from transforms.sequences import OWN_LANGUAGE

_INPUT = "target_language"


def tags_for(directions: Sequence[tuple[str, str]]) -> tuple[str, ...]:
    return tuple(sorted({f"<2{target}>" for _, target in directions}))


def with_tags(options: TextOptions, directions: Sequence[tuple[str, str]], setup: Setup) -> TextOptions:
    """A pretrained model's own tokens for languages, or its prompt, are in place already. One target needs no tag."""
    source, target = options.sides
    if directions and not (source.languages or target.languages or (setup.model and setup.model.is_decoder)):
        tokenizer, wanted = source.tokenizer, tags_for(directions)
        tokens = tokenizer.first_tokens if tokenizer.vocabulary is None else parse_tokens(tokenizer.vocabulary)
        ids = {token: number for number, token in enumerate(tokens) if token.startswith("<2")}
        if tokenizer.tags or ids.keys() >= set(wanted):
            languages = tuple((tag[2:-1], ids[tag]) for tag in tokenizer.tags or wanted)
            before = (*source.before, OWN_LANGUAGE)
            source = dataclasses.replace(source, before=before, language_input=_INPUT, languages=languages)
        elif len(wanted) > 1:
            raise UsageError(
                f"The vocabulary of the source has no tokens for languages, such as {wanted[0]}, so a model could not "
                "tell which to give. Prepare each direction by itself, with a --source-prefix, and use tpuprep.mix."
            )
    _check_against_earlier(directions, setup)
    if options.max_length and options.max_length <= source.specials:
        raise UsageError(
            f"--max-length {options.max_length} leaves no room for text. Give more than {source.specials}."
        )
    return dataclasses.replace(options, sides=(source, target))


def _check_against_earlier(directions: Sequence[tuple[str, str]], setup: Setup) -> None:
    inputs = setup.earlier.manifest["graph"]["inputs"] if setup.earlier else {}
    for place, name in enumerate(("source_language", "target_language")):
        known = inputs.get(name, {}).get("choices")
        if setup.earlier and known and (new := {direction[place] for direction in directions} - set(known)):
            raise UsageError(
                f"The graph in {setup.earlier.directory} takes only {', '.join(known)} as a {name.replace('_', ' ')}, "
                f"and not {min(new)}. Leave that input out, or {setup.earlier.way_out}."
            )
