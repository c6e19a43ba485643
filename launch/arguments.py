"""The command line. It imports no TensorFlow, and Beam only for its options, so that it answers at once."""

import argparse
import dataclasses
import importlib.util
import math
import re
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import tpuprep
from beam_pipeline.settings import JOBS
from beam_pipeline.settings.options import default_of, flag, refuse_beam_dry_run
from beam_pipeline.settings.segment import SegmentSettings
from launch.config import read_config
from tpuprep.errors import UsageError, suggest

# The flags of a job that are the command's own, and no setting.
COMMAND_FLAGS = {
    "--config": "A YAML file of these options, or a dataset.json; flags win",
    "--dry-run": "Show the layout, shapes and size from a sample, and write nothing",
    "--verbose": "Show TensorFlow's and Beam's logs",
}
_TOOLS = {
    "inspect": "Show a dataset's splits, features and a few examples, or look examples up.",
    "verify": "Check a dataset's counts, checksums, schema and graph.",
    "score": "Have a pretrained model find the transcripts or translations that are wrong.",
    "remove": "Take examples out of a dataset, without its corpus. They must meet all that is given.",
    "subset": "Write some of a dataset's examples to a new one with the same graph.",
    "export": "Write a SavedModel or TFLite file that preprocesses raw input, or the audio and text as Parquet.",
}
_WITH_SETTINGS: dict[str, Any] = {**JOBS, "segment": SegmentSettings}
# What most people need of each job, after --input and --output. Its --help starts with these.
_USUAL_OPTIONS = {
    "keywords": "holdout features max_seconds classes unknown silence store update overwrite",
    "translation": "target holdout model prompt tokenizer max_length pack dedupe update overwrite",
    "asr": "holdout model language lowercase timestamps features store buckets update overwrite",
    "speech-pairs": "target holdout features target_features max_seconds store update overwrite",
    "audio": "holdout features max_seconds buckets store update overwrite",
    "arrays": "holdout one_hot_of update overwrite",
    "segment": "align_with transcribe_with language min_seconds max_seconds overwrite",
}
_PIPELINE_TOOLS = ("remove", "subset", "export", "score")  # These take Beam's options too.
_WHERE = """A condition on the catalog's columns, such as "speaker = '32' AND seconds > 10\""""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if wrong := re.search(r"invalid choice: '(.*?)'", message):
            message = f"There is no command {wrong[1]}.{suggest(wrong[1], [*JOBS, 'segment', *_TOOLS])}"
        raise UsageError(f"{message.removesuffix('.')}{'' if message.endswith('?') else '.'} See `{self.prog} --help`.")


def help_of(kind: Any, field: dataclasses.Field[Any]) -> str:
    text, default = field.metadata["option"].help, default_of(field)
    if field.name == "format":
        return f"{text}: {', '.join(kind.formats)}"
    return f"{text} (default: {default})" if default not in (None, "", (), {}) and field.type is not bool else text


def value_of(field: dataclasses.Field[Any]) -> str:
    """How a flag's value is shown; nothing for a switch."""
    declared = field.metadata["option"]
    return "" if field.type is bool else declared.metavar or "|".join(declared.choices) or "N"


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="tpuprep", description="Speech and translation corpora to TPU-ready TFRecords.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"tpuprep {tpuprep.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, kind in _WITH_SETTINGS.items():
        job = commands.add_parser(
            name,
            help=kind.__doc__,
            description=kind.__doc__,
            usage=f"tpuprep {name} --input [SPLIT=]PATH --output DIR [options] [Beam's options]",
            epilog="Beam's own options pass through in its spelling, as in --runner DataflowRunner --temp_location gs://...",
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
            add_help=False,
        )
        _add_settings(job, kind, ["input", "output", *_USUAL_OPTIONS[name].split()], is_job=name in JOBS)
    for name, text in _TOOLS.items():
        tool = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        tool.add_argument("directory", metavar="DIR", help="The --output of a finished run")
        tool.add_argument("--verbose", action="store_true", help=COMMAND_FLAGS["--verbose"])
    _add_options_of_tools(commands.choices)
    return parser


def _add_settings(command: argparse.ArgumentParser, kind: Any, usual_names: list[str], is_job: bool) -> None:
    usual, others = (command.add_argument_group(title) for title in ("the usual options", "all other options"))
    fields = {field.name: field for field in dataclasses.fields(kind)}
    for name in dict.fromkeys([*usual_names, *fields]):
        field, group = fields[name], usual if name in usual_names else others
        text = help_of(kind, field).replace("%", "%%")
        if field.type is bool:
            group.add_argument(flag(name), action=argparse.BooleanOptionalAction, help=text)
        else:
            action = "append" if typing.get_origin(field.type) in (Sequence, dict) else "store"
            group.add_argument(flag(name), action=action, metavar=value_of(field), help=text)
    command.set_defaults(config=None, dry_run=False, verbose=False)
    if is_job:
        usual.add_argument("--dry-run", action="store_true", help=COMMAND_FLAGS["--dry-run"])
        others.add_argument("--config", metavar="FILE", help=COMMAND_FLAGS["--config"])
    others.add_argument("--verbose", action="store_true", help=COMMAND_FLAGS["--verbose"])
    others.add_argument("-h", "--help", action="help", help="Show this")


def _add_options_of_tools(tools: Mapping[str, argparse.ArgumentParser]) -> None:
    inspect, remove, subset, export, score = (tools[name].add_argument for name in ("inspect", *_PIPELINE_TOOLS))
    inspect("--json", action="store_true", help="Print JSON, for scripts")
    inspect("--id", action="append", default=[], help="Show the example with this id; repeatable")
    for add in (inspect, remove, subset):
        add("--where", metavar="SQL", help=_WHERE)
    inspect(
        "--limit", type=_above_zero(int), metavar="N", help="Show at most so many (default: 20, or all with --json)"
    )
    remove("--ids", metavar="FILE", help="A file with one id on each line")
    remove(
        "--findings", metavar="KIND,...", action="append", default=[], help="The examples with these kinds of finding"
    )
    remove("--dry-run", action="store_true", help="Show what would go, and change nothing")
    subset("--output", metavar="DIR", required=True, help="The new dataset's folder")
    subset("--hours", type=_above_zero(float), metavar="H", help="Draw up to so many hours of train")
    subset("--examples", type=_above_zero(int), metavar="N", help="Draw so many examples of train")
    subset("--seed", type=int, metavar="N", help="Fixes that draw; by default the dataset's")
    subset("--overwrite", action="store_true", help="Replace the dataset in --output once the new one is ready")
    export("--output", metavar="PATH", required=True, help="A new folder, or a new .tflite file")
    export("--format", choices=("model", "parquet"), default="model", help="parquet is for Hugging Face datasets")
    score(
        "--with",
        dest="model",
        metavar="NAME_OR_DIR",
        help="Whisper or a CTC model for speech, and a sentence encoder for text "
        "(default: the last one used, else openai/whisper-small or sentence-transformers/LaBSE)",
    )
    score("--language", metavar="CODE", help="The one that is spoken, where the dataset does not say")
    score("--audio-root", metavar="DIR", help="Where the corpus has moved to")
    for add in (remove, subset, export, score):
        add(
            "--local-workers",
            type=_above_zero(int),
            metavar="N",
            help="Workers of a local run; by default one for each core",
        )


def _above_zero(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not above 0")
        return value

    return number


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """For a job, the result has `settings`. For any command that runs a pipeline, it has `beam_args`."""
    parsed, rest = make_parser().parse_known_args(argv)
    if parsed.command in _PIPELINE_TOOLS and getattr(parsed, "format", None) != "model":
        _check_beam_args(rest, parsed.command, [flag(name) for name in vars(parsed)])
        parsed.beam_args = rest
        return parsed
    if parsed.command not in _WITH_SETTINGS:
        if rest:
            raise UsageError(f"{parsed.command} does not take {rest[0]}. See `tpuprep {parsed.command} --help`.")
        return parsed
    kind = _WITH_SETTINGS[parsed.command]
    fields = {field.name: field for field in dataclasses.fields(kind)}
    _check_beam_args(rest, parsed.command, [*map(flag, fields), *COMMAND_FLAGS])
    given = {name: value for name, value in vars(parsed).items() if name in fields}
    for name, value in given.items():
        if isinstance(value, list) and not fields[name].metadata["option"].repeated:
            given[name] = ",".join(value)
    values, beam_args = read_config(parsed.config, kind, beam_flags, given.keys()) if parsed.config else ({}, [])
    for name in ("dry_run", "verbose"):
        setattr(parsed, name, values.pop(name, False) or getattr(parsed, name))
    if given.keys() & {"buckets", "bucket_boundaries"}:  # Either flag replaces the file's choice of both.
        values = {name: value for name, value in values.items() if name not in ("buckets", "bucket_boundaries")}
    parsed.settings, parsed.beam_args = kind(**values | given), beam_args + rest
    if not parsed.settings.input or not (parsed.settings.output or parsed.dry_run):
        missing = "--output DIR" if parsed.settings.input else "--input PATH"
        raise UsageError(f"{parsed.command} needs {missing}. See `tpuprep {parsed.command} --help`.")
    return parsed


def beam_flags() -> dict[str, bool]:
    """Importing Beam takes seconds, so this is called only for an option that is none of ours."""
    if importlib.util.find_spec("apache_beam") is None:
        raise UsageError("Preparing data needs Apache Beam, which is not installed. Install tpuprep without --no-deps.")
    from beam_pipeline.runners import beam_options

    return beam_options.beam_flags()


def _check_beam_args(arguments: Sequence[str], job: str, ours: list[str]) -> None:
    refuse_beam_dry_run(arguments)
    theirs, wants_value = beam_flags() if arguments else {}, False
    for argument in arguments:
        name, equals, _ = argument.partition("=")
        if name in theirs:
            wants_value = theirs[name] and not equals
        elif argument.startswith("--") or (argument.startswith("-") and not wants_value):
            others = [
                other
                for other, kind in JOBS.items()
                if name in (flag(field.name) for field in dataclasses.fields(kind))
            ]
            hint = f" It is for {' and '.join(others)}." if others else suggest(name, ours) or suggest(name, theirs)
            raise UsageError(f"Neither `tpuprep {job}` nor Beam has the option {name}.{hint}")
        elif wants_value:
            wants_value = False
        else:
            raise UsageError(
                f"{argument} follows no option. Give each input its own --input, and quote paths with spaces."
            )
