"""Causal models that a CPU can train. They filter frames of 32 ms, which is their latency."""

from se_tf.models import registry

registry.add(
    "light",
    f"{__name__}.sizes:build",
    sizes={"small": {"units": 192}, "tiny": {"units": 32}, "bands": {"width": 48, "units": 160}},
    optimizer={"learning_rate": 2e-3, "learning_rate_half_life": 3000, "clip_gradient_norm": 1.0},
    optimizer_by_size={
        "bands": {
            "optimizer": "muon",
            "learning_rate": 4e-3,
            "learning_rate_half_life": 6000,
            "weight_decay": 0.02,
        },
    },
    is_causal=True,
    xla_on=["cpu"],  # On a GPU it would keep cuDNN from running the GRUs.
)
