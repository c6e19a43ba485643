"""What trainers import. It needs neither Beam nor tf.Transform, and imports TensorFlow only for what needs it.

data = tpuprep.load("gs://bucket/out")
model.fit(data.keras_dataset("train", batch_size=128), steps_per_epoch=data.steps("train", 128))
"""

import importlib
import importlib.util
import sys
from typing import TYPE_CHECKING, Any

from tpuprep.errors import TpuprepError, UsageError

if TYPE_CHECKING:
    from tpuprep.augmentation import Augment
    from tpuprep.data import PreparedData, load
    from tpuprep.mixing import mix
    from tpuprep.specaugment import Policy
    from tpuprep.tensors import augment, one_hot, spec_augment

__version__ = "0.4.0"
__all__ = [
    "Augment",
    "Policy",
    "PreparedData",
    "TpuprepError",
    "UsageError",
    "augment",
    "load",
    "mix",
    "one_hot",
    "spec_augment",
]

# Imported on first use, so that `tpuprep --help` does not wait for TensorFlow.
_HOMES = {
    "Augment": "augmentation",
    "Policy": "specaugment",
    "PreparedData": "data",
    "load": "data",
    "mix": "mixing",
    **dict.fromkeys(("augment", "one_hot", "spec_augment"), "tensors"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tpuprep' has no attribute {name!r}")
    # PyTorch installs Triton and imports it late. After TensorFlow that ends the process, since both bring LLVM.
    if "tensorflow" not in sys.modules and importlib.util.find_spec("triton"):
        importlib.import_module("triton")
    return getattr(importlib.import_module(f"tpuprep.{_HOMES[name]}"), name)
