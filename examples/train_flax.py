"""Trains a small CNN on the output of `tpuprep keywords` with Flax and Grain. It needs no TensorFlow.

Each batch is sharded over all the devices. With --checkpoint, a run that was killed goes on with the same batches.
"""

import argparse
import os
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from flax import linen, serialization
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import tpuprep


class Classifier(linen.Module):
    classes: int

    @linen.compact
    def __call__(self, spectrograms: jax.Array) -> jax.Array:
        x = linen.avg_pool(spectrograms[..., None], (2, 2), (2, 2))
        x = linen.LayerNorm(reduction_axes=(1, 2), use_bias=False, use_scale=False)(x)
        for filters in (16, 32, 64):
            x = linen.relu(linen.Conv(filters, (3, 3), strides=2)(x))
        x = x.max(axis=1).reshape(len(x), -1)  # A word may come at any time, but its pitch matters.
        return linen.Dense(self.classes)(linen.relu(linen.Dense(128)(x)))


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help="the --output of tpuprep")
    parser.add_argument("--cpu-devices", type=int, help="CPU devices to stand in for TPU cores")
    parser.add_argument("--several-hosts", action="store_true", help="on a TPU slice, where each host runs this")
    parser.add_argument("--batch-size", type=int, default=32, help="global")
    parser.add_argument("--steps", type=int, default=800)
    parser.add_argument("--checkpoint", type=Path, help="a file that every host can read")
    parser.add_argument("--every", type=int, default=100, help="steps between two checkpoints and reports")
    return parser.parse_args()


def save(path: Path, checkpoint: Any) -> None:
    """A kill leaves the old file or the new one."""
    partial = path.with_name(f"{path.name}.partial")
    partial.write_bytes(serialization.to_bytes(checkpoint))
    os.replace(partial, path)


def main() -> None:
    arguments = options()
    if arguments.cpu_devices:
        jax.config.update("jax_num_cpu_devices", arguments.cpu_devices)
    if arguments.several_hosts:
        jax.distributed.initialize()
    by_row = NamedSharding(Mesh(jax.devices(), "rows"), PartitionSpec("rows"))

    data = tpuprep.load(arguments.dataset)
    host = {"host_index": jax.process_index(), "host_count": jax.process_count()}
    batches = iter(data.grain_dataset("train", arguments.batch_size, spec_augment="keywords", **host))

    model = Classifier(len(data.vocabulary("label")))
    optimizer = optax.adam(optax.cosine_decay_schedule(3e-3, arguments.steps, 0.05))
    weights = jax.jit(model.init)(jax.random.key(0), np.zeros((1, *data.shapes()[0]["spectrogram"]), np.float32))
    checkpoint = {
        "step": 0,
        "state": jax.device_get((weights, optimizer.init(weights))),
        "batches": batches.get_state(),
    }
    if arguments.checkpoint and arguments.checkpoint.exists():
        checkpoint = serialization.from_bytes(checkpoint, arguments.checkpoint.read_bytes())
        batches.set_state(checkpoint["batches"])
    state = jax.device_put(checkpoint["state"], NamedSharding(by_row.mesh, PartitionSpec()))

    def loss_of(weights: Any, batch: Any) -> jax.Array:
        return optax.softmax_cross_entropy(model.apply(weights, batch["spectrogram"]), batch["label_one_hot"]).mean()

    @jax.jit
    def train_step(state: Any, batch: Any) -> tuple[Any, jax.Array]:
        loss, gradients = jax.value_and_grad(loss_of)(state[0], batch)
        updates, moments = optimizer.update(gradients, state[1])
        return (optax.apply_updates(state[0], updates), moments), loss

    @jax.jit
    def correct(weights: Any, batch: Any) -> jax.Array:
        return ((model.apply(weights, batch["spectrogram"]).argmax(-1) == batch["label"]) * batch["weight"]).sum()

    for step in range(checkpoint["step"] + 1, arguments.steps + 1):
        batch = next(batches)
        state, loss = train_step(state, jax.make_array_from_process_local_data(by_row, batch))
        loss = float(loss)  # Waiting for it keeps the CPU devices from being given more steps than they can take.
        if step % arguments.every == 0:
            if arguments.checkpoint and jax.process_index() == 0:
                save(arguments.checkpoint, {"step": step, "state": state, "batches": batches.get_state()})
            print(f"step {step}: loss {loss:.6f}, batch {zlib.crc32(batch['spectrogram']):08x}", flush=True)

    for split in (split for split in data.splits if split != "train"):
        held_out = data.grain_dataset(split, arguments.batch_size, **host)
        hits = sum(
            float(correct(state[0], jax.make_array_from_process_local_data(by_row, batch))) for batch in held_out
        )
        print(f"{split} accuracy {hits / data.splits[split]:.4f}, on {jax.device_count()} devices")


if __name__ == "__main__":
    main()
