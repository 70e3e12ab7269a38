"""The test signals that the golden values are defined on. NumPy only."""

import functools

import numpy as np

LENGTH = 32640


@functools.cache
def pseudo_noise(seed, length=LENGTH):
    """Lehmer's generator, scaled to -1..1."""
    modulus = 2147483647
    states = np.array([48271 * seed % modulus], np.int64)
    while len(states) < length:
        states = np.concatenate([states, states * pow(48271, len(states), modulus) % modulus])
    return 2 * states[:length] / modulus - 1


_time = np.arange(LENGTH) / 16000
_phase = 2 * np.pi * 120 * _time + 10 * np.sin(2 * np.pi * 2 * _time)
_voice = sum(np.sin(h * _phase) / h for h in range(1, 31))
CLEAN = 0.2 * np.maximum(0, np.sin(2 * np.pi * 1.5 * _time)) * _voice + 0.001 * pseudo_noise(11111)
NOISY = CLEAN + 0.05 * pseudo_noise(22222)
ENHANCED = 0.8 * CLEAN + 0.004 * pseudo_noise(22222)


def golden_weights(shapes):
    """Fills every weight, given as {name: shape}, from the start of one fixed sequence."""
    weights = {}
    for name, shape in shapes.items():
        q = pseudo_noise(33333, int(np.prod(shape))).reshape(shape)
        if name.endswith("kernel"):
            weights[name] = q * np.sqrt(3 / np.prod(shape[:-1]))
        elif name.endswith("omega"):
            weights[name] = 16 * q
        else:
            weights[name] = 0.1 * q + name.endswith("scale")
    return {name: weight.astype(np.float32) for name, weight in weights.items()}


# By model and blocks per level, at the tiny widths: the `summary` of the estimate, then the loss.
NETWORK_GOLDENS = {
    ("cr", 1): (12.0371 - 13.5263j, -0.28790 - 0.10340j, 9.9461, 24.654),
    ("cr", 2): (27.5655 - 28.7406j, -0.31225 - 0.08651j, 32.818, 282.24),
    ("sb", 1): (11.0447 - 23.4089j, -1.30111 - 1.35516j, 32.164, 32.3923 + 0.001 * 5.64665),
}

# The `summary` alone at the paper's size, as NeMo 3.0.0 computes it.
PAPER_GOLDENS = {
    "cr": (22.6159 - 14.8334j, -0.905306 + 0.721171j, 81.6913),
    "sb": (-29.5988 - 11.345j, -1.33202 - 3.18205j, 41.4207),
}


def summary(estimate):
    """Two bins and the mean power of a [1, 256, 41, 2] spectrogram."""
    values = np.asarray(estimate)[0] @ [1, 1j]
    return values[4, 20], values[255, 40], np.mean(abs(values) ** 2)
