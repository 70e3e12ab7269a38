"""Models that a CPU can train. They filter frames of 32 ms, which is the latency of `light`."""

from se_tf.models import registry

_BANDS = {
    "width": 48,
    "units": 160,
    "upper_units": 96,
    "across_units": 192,
    "removes_offset": True,
    "loss": {
        "lost": 2.0,
        "added": 0.6,
        "envelopes": 2.0,
        "si_sdr": 0.025,
        "upper_error": 0.04,
        "noise_left_db": -30,
    },
}
_MUON = {
    "optimizer": "muon",
    "learning_rate": 2e-3,
    "learning_rate_half_life": 3000,
    "clip_gradient_norm": 1.0,
}
_OF_BANDS = {"learning_rate": 4e-3, "learning_rate_half_life": 6000, "weight_decay": 0.02}
_GRU_MASK = f"{__name__}.gru_mask:GruMask"

registry.add(
    "light",
    {"small": _GRU_MASK, "tiny": _GRU_MASK, "bands": f"{__name__}.bands:Bands"},
    sizes={"small": {"units": 192}, "tiny": {"units": 32}, "bands": _BANDS},
    optimizer=_MUON,
    optimizer_by_size={"bands": _OF_BANDS},
    is_causal=True,
    cpu_halves=["bands"],
    xla_on=["cpu"],  # On a GPU it would keep cuDNN from running the GRUs.
)
registry.add(
    "offline",
    f"{__name__}.offline:Offline",
    sizes={"bands": _BANDS, "tiny": {"width": 8, "units": 16}},
    optimizer=_MUON,
    optimizer_by_size={"bands": _OF_BANDS},
    exports_to_onnx=True,
    cpu_halves=["bands"],
    xla_on=["cpu"],
)
