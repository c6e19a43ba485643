"""`--input-fn` and `--preprocessing-fn`: the user's own TensorFlow, before and after our steps of the graph."""

import dataclasses
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft

from beam_pipeline.jobs.user.code import UserCode
from tpuprep.errors import TpuprepError
from tpuprep.manifest import FEATURE_NAME
from tpuprep.manifest_types import Feature, Graph
from transforms.recipe import Analyzers, GraphStep, Lookup, Tensors, VocabularyRule, graph_inputs, preprocess

_INT32 = np.iinfo(np.int32)
_TEXT_OP = re.compile(
    rb"TFText>|Tokenize|Sentencepiece|UTF8(WithOffsetsMap)?\x1a|RegexSplit|Sentence(Fragments|Breaker)"
)
_DERIVED = ("target_mask", "decoder_input_ids", "decoder_input_spectrogram", "stop")  # The loader may add these.


def cleaned_name(name: str) -> str:
    """The output of the graph that is a text input as `--input-fn` leaves it. It is not stored."""
    return f"cleaned/{name}"


def feature_spec(inputs: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    return {
        name: tf.io.RaggedFeature(tf.float32, value_key=name, row_splits_dtype=tf.int64)
        if info["kind"] == "waveform"
        else tf.io.FixedLenFeature(info["shape"], tf.as_dtype(info["dtype"]))
        for name, info in inputs.items()
    }


@dataclasses.dataclass(frozen=True)
class UserGraph:
    """What the user's functions add to a graph.

    Attributes:
        outputs: For each feature of theirs, the inputs that it follows from.
        specs: Its dtype and shape.
        booleans: Those that the function gave as bool.
        analysed: The inputs that any analyser needs, now that their code is in the graph.
        cleaned: The text inputs that their `--input-fn` may change.
        changed_audio: The audio inputs that it changes, each with the inputs that it then follows from.
        has_text_ops: Whether their code has used tensorflow-text, which loading the graph then needs too.
    """

    is_used: bool = False
    outputs: Mapping[str, list[str]] = dataclasses.field(default_factory=dict)
    specs: Mapping[str, Feature] = dataclasses.field(default_factory=dict)
    booleans: Collection[str] = ()
    analysed: Collection[str] = ()
    cleaned: Collection[str] = ()
    has_text_ops: bool = False
    changed_audio: Mapping[str, list[str]] = dataclasses.field(default_factory=dict)

    @classmethod
    def of_earlier(cls, graph: Graph) -> "UserGraph":
        """From the `graph` entry of a `dataset.json`."""
        if not (saved := graph.get("user")):
            return cls()
        specs = {name: graph["outputs"][name] for name in saved["outputs"]}
        has_text_ops, audio = graph["needs_tensorflow_text"], saved.get("changed_audio", {})
        return cls(True, saved["outputs"], specs, saved["booleans"], (), saved["cleaned"], has_text_ops, audio)

    def to_json(self) -> dict[str, Any]:
        names = {"booleans": sorted(self.booleans), "cleaned": sorted(self.cleaned)}
        return {"outputs": dict(self.outputs), **names, "changed_audio": dict(self.changed_audio)}

    def check(self, outputs: Tensors, locations: pa.ChunkedArray) -> None:
        """Stops on a value that would not reach a trainer as it is."""
        for name in self.outputs:
            values = np.asarray(outputs[name])
            if len(values) != len(locations):
                raise TpuprepError(
                    f"--preprocessing-fn gives {len(values):,} values of {name} for {len(locations):,} examples. "
                    "Give one for each, along the first axis."
                )
            if values.dtype.kind in "fi":
                usable = (
                    np.isfinite(values) if values.dtype.kind == "f" else (values >= _INT32.min) & (values <= _INT32.max)
                )
                for row in np.flatnonzero(~usable.reshape(len(values), -1).all(1)).tolist():
                    cause = "NaN or infinite" if values.dtype.kind == "f" else "past what the loader's int32 holds"
                    raise TpuprepError(
                        f"{locations[row]}: the {name} that --preprocessing-fn gives is {cause}. "
                        "Mend the function, or drop the row with --row-fn."
                    )


@dataclasses.dataclass(frozen=True)
class GraphFunctions:
    """The user's two functions, either of which may be absent."""

    input_fn: UserCode | None = None
    preprocessing_fn: UserCode | None = None

    @property
    def adds_features(self) -> bool:
        return self.preprocessing_fn is not None

    def changed_inputs(self, inputs: Mapping[str, Any]) -> Tensors:
        """The raw inputs, as `--input-fn` leaves them."""
        if not self.input_fn:
            return dict(inputs)
        changed = _as_dict(self.input_fn.function(dict(inputs)))
        for name, value in changed.items():
            if name not in inputs:
                raise ValueError(f"it returns {name}, which is none of the inputs: {', '.join(inputs)}")
            if (
                isinstance(value, tf.RaggedTensor) != isinstance(inputs[name], tf.RaggedTensor)
                or value.dtype != inputs[name].dtype
            ):
                raise ValueError(f"it must return {name} as it gets it, as a {tf.type_spec_from_value(inputs[name])}")
            if not isinstance(value, tf.RaggedTensor):
                changed[name] = tf.ensure_shape(value, inputs[name].shape)
        return dict(inputs) | changed

    def preprocess(self, steps: Sequence[GraphStep], analyzers: Analyzers, raw: Mapping[str, Any]) -> Tensors:
        """The whole `preprocessing_fn`."""
        inputs = self.changed_inputs(raw)
        outputs = preprocess(steps, analyzers, inputs)
        cleaned = {cleaned_name(name): tf.identity(inputs[name]) for name in self._cleaned(steps)}
        return outputs | cleaned | {name: _stored(value) for name, value in self._more(inputs, outputs).items()}

    def traced(self, steps: Sequence[GraphStep], taken: Collection[str]) -> UserGraph:
        """Traces the functions once, so that their mistakes show before any work. `taken` are names that are in use."""
        if not (self.input_fn or self.preprocessing_fn):
            return UserGraph()
        found: dict[str, Any] = {}
        failing = [self.input_fn]

        def function(raw: Mapping[str, Any]) -> Tensors:
            failing[0] = self.input_fn
            inputs = self.changed_inputs(raw)
            for name in self._cleaned(steps):
                if others := [source for source in _sources(inputs[name], raw) if raw[source].dtype != tf.string]:
                    raise ValueError(f"its {name} depends on {others[0]}, and a text may depend only on texts")
            if tf.compat.v1.get_collection("tft_tensor_replacements"):
                raise ValueError("it calls an analyser, which only --preprocessing-fn may")
            clips = [
                name for name, spec in inputs.items() if isinstance(spec, tf.RaggedTensor) and spec is not raw[name]
            ]
            found["changed_audio"] = {name: _sources(inputs[name], raw) for name in clips}
            failing[0] = self.preprocessing_fn or self.input_fn
            outputs = preprocess(steps, _StandInAnalyzers(), inputs)
            more = self._more(inputs, outputs, [*taken, *_DERIVED])
            stored = {name: _stored(value) for name, value in more.items()}
            found["outputs"] = {name: _sources(value, raw) for name, value in stored.items()}
            found["specs"] = {
                name: {"dtype": tensor.dtype.name, "shape": tensor.shape[1:].as_list()}
                for name, tensor in stored.items()
            }
            found["booleans"] = [name for name, value in more.items() if value.dtype == tf.bool]
            found["needed"] = [
                source for step in steps for name in step.analysed() for source in _sources(inputs[name], raw)
            ]
            found["has_text_ops"] = bool(
                _TEXT_OP.search(tf.compat.v1.get_default_graph().as_graph_def().SerializeToString())
            )
            return outputs | stored

        try:
            analysed = tft.get_analyze_input_columns(function, _type_specs(graph_inputs(steps)))
        except Exception as error:
            code = failing[0] or self.preprocessing_fn
            assert code is not None
            raise code.failure(error, f"{code.option} {code.name} fails") from None
        # An analyser of theirs may read a feature that itself waits for one of ours.
        needed = {*analysed, *found.pop("needed")}
        return UserGraph(True, **found, analysed=needed, cleaned=self._cleaned(steps))

    def _cleaned(self, steps: Sequence[GraphStep]) -> list[str]:
        inputs = graph_inputs(steps) if self.input_fn else {}
        return [name for name, info in inputs.items() if info["kind"] == "text" and info["outputs"]]

    def _more(self, inputs: Tensors, outputs: Tensors, taken: Collection[str] = ()) -> Tensors:
        """The features that `--preprocessing-fn` adds.

        Where an input and an output share a name, the input is raw_NAME.
        """
        if not self.preprocessing_fn:
            return {}
        given = {f"raw_{name}" if name in outputs else name: value for name, value in inputs.items()} | outputs
        more = {}
        for name, value in _as_dict(self.preprocessing_fn.function(dict(given))).items():
            if value is given.get(name):  # It has returned what it was given, with its own features beside.
                continue
            if name in given or name in taken or name.endswith("_one_hot") and name[:-8] in ("label", "target", *given):
                raise ValueError(f"it returns a new {name}, and that name is taken; give the feature another")
            if not FEATURE_NAME.fullmatch(name):
                raise ValueError(f"{name!r} cannot name a feature; use ASCII letters, digits, '_', '.' and '-'")
            shape = value.shape if isinstance(value, tf.Tensor) else None
            if (
                shape is None
                or not shape.rank
                or shape[0] is not None
                or not shape[1:].is_fully_defined()
                or 0 in shape[1:].as_list()
            ):
                raise ValueError(
                    f"{name} is a {tf.type_spec_from_value(value)}, "
                    "and a TPU needs a dense tensor of shape [None, ...] "
                    "whose other sizes are fixed; pad it, or state its shape with tf.ensure_shape"
                )
            more[name] = value
        return more


class _StandInAnalyzers:
    """For a trace that is never run. What they give depends on the same inputs as the real ones' results."""

    def vocabulary(self, tokens: tf.Tensor, rule: VocabularyRule) -> Lookup:
        return Lookup(lambda values: tf.strings.to_hash_bucket_fast(values, 2), 1)

    def sum(self, values: tf.Tensor) -> tf.Tensor:
        return tf.zeros(values.shape[1:], values.dtype)


def _type_specs(inputs: Mapping[str, Mapping[str, Any]]) -> dict[str, tf.TypeSpec]:
    return {
        name: (tf.RaggedTensorSpec if info["kind"] == "waveform" else tf.TensorSpec)(
            [None, *info["shape"]], tf.as_dtype(info["dtype"])
        )
        for name, info in inputs.items()
    }


def _as_dict(result: Any) -> Tensors:
    if not isinstance(result, Mapping) or not all(
        isinstance(name, str) and tf.is_tensor(value) for name, value in result.items()
    ):
        raise ValueError(f"it must return a dict of tensors by their names, and returns {str(result)[:80]}")
    return dict(result)


def _stored(value: tf.Tensor) -> tf.Tensor:
    """A record holds only float32, int64 and strings."""
    if value.dtype.is_complex:
        raise ValueError("a feature is complex; store its real and imaginary parts")
    return (
        tf.identity(value)
        if value.dtype == tf.string
        else tf.cast(value, tf.float32 if value.dtype.is_floating else tf.int64)
    )


def _sources(value: Any, raw: Mapping[str, Any]) -> list[str]:
    """The inputs that a tensor is computed from."""
    names = {
        tensor.op: name for name, input in raw.items() for tensor in tf.nest.flatten(input, expand_composites=True)
    }
    seen, waiting = set(), [tensor.op for tensor in tf.nest.flatten(value, expand_composites=True)]
    while waiting:
        if (op := waiting.pop()) not in seen:
            seen.add(op)
            waiting += () if op in names else (tensor.op for tensor in op.inputs)
    return [name for name in raw if any(names.get(op) == name for op in seen & names.keys())]
