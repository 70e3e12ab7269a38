"""The paper's two NCSN++M U-Nets, `cr` and `sb`."""

from se_tf.models import registry
from se_tf.util.setting import Setting

_SHARED = {
    "sizes": {
        "paper": {"widths": [128, 128, 256, 256, 256], "blocks": 3},
        "small": {"widths": [32, 32, 64, 64, 64], "blocks": 2},
        "tiny": {"widths": [16, 16, 32, 32, 32], "blocks": 1},
    },
    "xla_on": ["gpu"],
    "cpu_part_samples": {"paper": 33_600, "small": 67_200, "tiny": 134_400},
}

registry.add("cr", f"{__name__}.cr:ComplexRegression", **_SHARED)
registry.add(
    "sb",
    f"{__name__}.sb:SchroedingerBridge",
    **_SHARED,
    options={
        "sb_k": Setting(2.6, "Base of the bridge's noise schedule.", 1.001, 1000),
        "sb_c": Setting(0.4, "Scale of the bridge's noise schedule.", 1e-6, 1000),
    },
    inference_options={
        "sb_sampler": Setting("sde", "How the bridge is crossed.", choices=("sde", "ode")),
        "sb_steps": Setting(
            50, "Network passes that the bridge makes for each file.", 1, 10000, whole=True
        ),
        "sb_seed": Setting(0, "Fixes the SDE sampler's noise.", 0, 2**31 - 1, whole=True),
    },
)
