"""JAX trainers, each in processes of its own."""

import concurrent.futures
import json
import re
import signal
import socket
import subprocess
import sys

import pytest

from tests.helpers import REPOSITORY, clean_environment, python, write

FLAX = REPOSITORY / "examples/train_flax.py"


def test_the_flax_example_is_killed_and_resumes_on_the_same_batches_without_tensorflow(made, tmp_path):
    write(tmp_path / "sitecustomize.py", "import sys\nsys.modules['tensorflow'] = None\n")
    env = {"PYTHONPATH": str(tmp_path), "JAX_COMPILATION_CACHE_DIR": str(tmp_path / "compiled")}
    words = [FLAX, made("keywords").path, "--cpu-devices", 8, "--batch-size", 16, "--steps", 60, "--every", 5]
    whole = python(*words, env=env).splitlines()
    losses = [float(loss) for loss in re.findall(r"loss (\S+),", "\n".join(whole))]
    assert losses[-1] < losses[0] / 2
    assert whole[-1] == "test accuracy 1.0000, on 8 devices"

    words = [str(word) for word in (*words, "--checkpoint", tmp_path / "checkpoint")]
    with subprocess.Popen(
        [sys.executable, *words], stdout=subprocess.PIPE, text=True, env=clean_environment(**env)
    ) as run:
        assert [run.stdout.readline().strip() for _ in range(3)] == whole[:3]
        run.kill()
    resumed = python(*words, env=env).splitlines()
    assert run.returncode == -signal.SIGKILL
    assert 2 < len(resumed) <= len(whole) - 3
    assert resumed == whole[-len(resumed) :]


HOST = """
import json, sys, warnings
import jax
jax.config.update("jax_num_cpu_devices", 2)
port, host, folder = sys.argv[1], int(sys.argv[2]), sys.argv[3]
jax.distributed.initialize(f"127.0.0.1:{port}", 2, host, coordinator_bind_address=f"127.0.0.1:{port}")
import keras, tpuprep

class Seen(keras.metrics.Sum):
    def update_state(self, labels, outputs, sample_weight=None):
        super().update_state(sample_weight * keras.ops.cast(10**labels, "float32"))

data, results = tpuprep.load(folder), []
for given in ({"host_index": host, "host_count": 2}, {}):
    keras.distribution.set_distribution(keras.distribution.DataParallel())
    with warnings.catch_warnings(record=True) as said:
        train, test = (data.keras_dataset(split, 4, **given) for split in ("train", "test"))
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((124, 129, 1)), keras.layers.Flatten(), keras.layers.Dense(3, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy", weighted_metrics=[Seen(name="seen")])
    model.fit(train, steps_per_epoch=2, verbose=0, shuffle=False)
    seen = model.evaluate(test, verbose=0, return_dict=True)["seen"]
    results.append([seen, sum("auto_shard_dataset" in str(own.message) for own in said)])
print(json.dumps(results))
"""


def test_keras_on_two_jax_processes_evaluates_each_example_once(made):
    data = made("keywords")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    env = {"KERAS_BACKEND": "jax", "GLOO_SOCKET_IFNAME": "lo"}
    with concurrent.futures.ThreadPoolExecutor() as threads:
        printed = list(threads.map(lambda host: python("-c", HOST, port, host, data.path, env=env), range(2)))
    # Each digit of the sum counts the examples of one label.
    expected = sum(10 ** data.vocabulary().index(label) for label in data.references("test"))
    assert [json.loads(output.splitlines()[-1]) for output in printed] == [[[expected, 1]] * 2] * 2


EXPORT = """
import sys
import keras, numpy as np, soundfile, tensorflow as tf, tpuprep
from ai_edge_litert.interpreter import Interpreter

data, layers = tpuprep.load(sys.argv[1]), keras.layers
body = [layers.BatchNormalization(), layers.Conv2D(2, 3), layers.Dropout(0.1), layers.Flatten(), layers.Dense(3)]
model = keras.Sequential(body)
model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
train = data.grain_dataset("train", 8).map(lambda own: (own["spectrogram"][..., None], own["label"]))
model.fit(train, steps_per_epoch=2, verbose=0, shuffle=False)
expected = model.predict(data.keras_dataset("test", 10), verbose=0)
clips = [soundfile.read(f"{sys.argv[2]}/{name}", dtype="float32")[0] for name in data.references("test", "id")]
clips = np.array([np.pad(clip, (0, 16_000 - len(clip))) for clip in clips])
data.export("saved", model=model)
data.export("model.tflite", model=model)
saved, lite = tf.saved_model.load("saved"), Interpreter("model.tflite").get_signature_runner("serving_default")
outputs = saved.signatures["serving_default"](waveform=clips)["output"]
outputs = outputs, [lite(waveform=own[None])["output"][0] for own in clips]
print(keras.backend.backend(), *(np.abs(own - expected).max() / np.abs(expected).max() for own in outputs))
"""


def test_a_keras_model_on_jax_exports_as_a_savedmodel_and_as_tflite(made, tmp_path):
    printed = python(
        "-c", EXPORT, made("keywords").path, made.root / "keywords", env={"KERAS_BACKEND": "jax"}, cwd=tmp_path
    )
    backend, *errors = printed.splitlines()[-1].split()
    assert backend == "jax"
    assert list(map(float, errors)) == pytest.approx([0, 0], abs=1e-4)
