"""A trained Keras model as part of a TensorFlow graph, whichever backend it has."""

import sys
import tempfile
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from tpuprep.errors import TpuprepError
from tpuprep.features.ops import Features


class TensorFlowModel(tf.Module):
    """It holds the model's variables, so that they are saved with it.

    `specs` is what the model will be given: a `tf.TensorSpec`, or a dict of them. With `frozen`, the weights of a JAX
    model become constants. Keras otherwise updates the seed of each Dropout, which TFLite cannot.
    """

    def __init__(self, model: Any, specs: Any, frozen: bool = False) -> None:
        super().__init__()
        keras = sys.modules.get("keras")
        is_foreign = keras and isinstance(model, keras.Model) and keras.backend.backend() != "tensorflow"
        self._model: Callable[[], Any] = lambda: model  # As a plain attribute, all of Keras's objects would be saved.
        options = {"is_static": True} if frozen and keras and keras.backend.backend() == "jax" else {}
        self.converted = _converted(model, specs, **options) if is_foreign else None
        self.model_variables = (
            [] if is_foreign else [getattr(variable, "value", variable) for variable in model.variables]
        )

    def outputs(self, inputs: Any) -> Features:
        """The model's result, by name."""
        outputs = self._model()(inputs, training=False) if self.converted is None else self.converted.serve(inputs)
        if isinstance(outputs, list | tuple):
            return {f"output_{number}": output for number, output in enumerate(outputs)}
        return dict(outputs) if isinstance(outputs, Mapping) else {"output": outputs}


def _converted(model: Any, specs: Any, **options: bool) -> Any:
    """Keras's own export turns a model of JAX or PyTorch into TensorFlow's ops. It cannot run during tracing."""
    with tempfile.TemporaryDirectory() as folder:
        model.export(folder, input_signature=[specs], verbose=False, **options)
        converted = tf.saved_model.load(folder)
    zeros = tf.nest.map_structure(lambda spec: tf.zeros([size or 1 for size in spec.shape], spec.dtype), specs)
    try:
        converted.serve(zeros)
    except tf.errors.InvalidArgumentError as error:
        # Any other such error may only mean that the model takes no zeros.
        if "Cannot deserialize computation" in error.message:
            raise TpuprepError(
                f"This JAX writes programs that TensorFlow {tf.__version__} is too old to run. Save the model with "
                "Keras, and load and export it with KERAS_BACKEND=tensorflow."
            ) from None
    return converted


def output_specs(function: Callable[..., Any], *specs: Any) -> Any:
    """The specs of what a function of tensors gives."""
    outputs = tf.function(function, autograph=False).get_concrete_function(*specs).structured_outputs
    return tf.nest.map_structure(lambda tensor: tf.TensorSpec(tensor.shape, tensor.dtype), outputs)


def save(module: tf.Module, folder: str, signatures: Mapping[str, Any]) -> None:
    """Serving takes no gradients, and those of a model that came from JAX cannot be saved a second time."""
    tf.saved_model.save(module, folder, signatures, tf.saved_model.SaveOptions(experimental_custom_gradients=False))
