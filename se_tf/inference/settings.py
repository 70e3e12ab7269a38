"""How a trained model is applied."""

import dataclasses

from se_tf.util.sections import Section, setting
from se_tf.util.setting import Cap


@dataclasses.dataclass(frozen=True, kw_only=True)
class EnhanceSettings(Section):
    """The arguments of `Enhancer.enhance` and `Enhancer.stream`."""

    group = "Enhancing"

    attenuation_limit_db: float | None = setting(
        0.0, "Leave the noise in, this many dB down. Default: no limit.", 0, kind=Cap, optional=True
    )
    keep_high_band: bool = setting(
        True, "Keep what lies above the model's band, or else remove it."
    )
    link_channels: bool | None = setting(
        False,
        "Give all channels one gain, so a voice stays in place. Default: for stereo and "
        "surround, but not for multitrack.",
        optional=True,
    )
