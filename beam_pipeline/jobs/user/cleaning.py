"""A row's text as the graph's tokeniser will see it.

Lengths are measured and vocabularies trained before the graph exists, so `--input-fn` is applied here as well.
"""

import dataclasses
import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from beam_pipeline.jobs.reuse import Earlier
from beam_pipeline.jobs.user.graph import GraphFunctions, cleaned_name
from beam_pipeline.rows.hashing import string_tensor
from beam_pipeline.rows.table import OTHER_COLUMN, Rows
from tpuprep.graph import with_dummies

# From rows and the name of a text column to those texts.
TextsOfColumn = Callable[[Rows, str], tf.Tensor]
_TRACING = threading.Lock()


def texts_of_column(
    columns: Sequence[str],
    kept: Mapping[str, str],
    waveforms: Sequence[str],
    functions: GraphFunctions,
    earlier: Earlier | None,
) -> TextsOfColumn:
    """`columns` are the job's texts, `kept` the kinds of the kept columns, and `waveforms` the graph's other inputs."""
    strings = {name: name for name in columns}
    strings |= {name: OTHER_COLUMN + name for name, kind in kept.items() if kind in ("text", "label")}
    if earlier and earlier.manifest["graph"].get("user", {}).get("cleaned"):
        return functools.partial(_through_saved_graph, strings, earlier)
    if not functions.input_fn:
        return as_it_came
    inputs: dict[str, dict[str, Any]] = {name: {"kind": "waveform"} for name in waveforms}
    dtypes = dict.fromkeys(strings, "string") | {
        n: f"{kind}{32 if kind == 'float' else 64}" for n, kind in kept.items() if n not in strings
    }
    inputs |= {name: {"kind": "text", "dtype": dtype, "shape": []} for name, dtype in dtypes.items()}
    return _ThroughFunction(strings, inputs, functions)


def as_it_came(rows: Rows, column: str) -> tf.Tensor:
    return string_tensor(rows[column])


@dataclasses.dataclass
class _ThroughFunction:
    strings: Mapping[str, str]
    inputs: Mapping[str, Mapping[str, Any]]
    functions: GraphFunctions

    def __call__(self, rows: Rows, column: str) -> tf.Tensor:
        code = self.functions.input_fn
        assert code is not None
        try:
            with _TRACING:
                traced = self._traced
            return traced({name: string_tensor(rows[source]) for name, source in self.strings.items()})[column]
        except Exception as error:
            raise code.failure(error, f"{code.option} {code.name} fails") from None

    @functools.cached_property
    def _traced(self) -> Callable[..., Any]:
        def texts(strings: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            changed = self.functions.changed_inputs(with_dummies(self.inputs, strings))
            return {name: changed[name] for name in strings}

        return tf.function(texts).get_concrete_function(
            {name: tf.TensorSpec([None], tf.string) for name in self.strings}
        )

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


def _through_saved_graph(columns: Mapping[str, str], earlier: Earlier, rows: Rows, column: str) -> tf.Tensor:
    """A reused graph holds the function, so the user's file is not needed."""
    strings = {name: string_tensor(rows[source]) for name, source in columns.items()}
    if not len(rows):
        return strings[column]
    return earlier.graph().transform_fn(with_dummies(earlier.manifest["graph"]["inputs"], strings))[
        cleaned_name(column)
    ]
