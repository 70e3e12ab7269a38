"""Trains a filter in JAX on se_tf's stratified mixes. Each process gets its share of every batch.

python examples/jax_loop.py
"""

import jax
import jax.numpy as jnp
import tensorflow as tf

import se_tf

tf.config.set_visible_devices([], "GPU")  # TensorFlow only mixes, so the GPUs are JAX's.


@jax.jit
def step(taps: jax.Array, noisy: jax.Array, clean: jax.Array) -> tuple[jax.Array, jax.Array]:
    def relative_error(taps: jax.Array) -> jax.Array:
        estimate = jax.vmap(lambda row: jnp.convolve(row, taps, "same"))(noisy)
        return jnp.sum((estimate - clean) ** 2) / jnp.sum(noisy**2)

    loss, gradient = jax.value_and_grad(relative_error)(taps)
    return taps - 0.02 * gradient, loss


def main() -> None:
    share = {"rank": jax.process_index(), "world_size": jax.process_count()}
    batches = se_tf.MixedBatches("data/train.csv", "data/noise/train", **share)
    taps = jnp.zeros(31)
    for epoch in range(2):
        losses = []
        for batch in batches.epoch(epoch).as_numpy_iterator():
            taps, loss = step(taps, batch["noisy"], batch["clean"])
            losses.append(float(loss))
        print(f"Epoch {epoch}: {len(losses)} steps, loss {sum(losses) / len(losses):.6f}")


if __name__ == "__main__":
    main()
