"""The mixer's effects, and the order in which they are applied. Each module here holds one."""

from se_tf.pipeline.mixing.effects.babble import Babble
from se_tf.pipeline.mixing.effects.bandpass import BandPass
from se_tf.pipeline.mixing.effects.base import EFFECTS, Effect, register_effect
from se_tf.pipeline.mixing.effects.clatter import Clatter
from se_tf.pipeline.mixing.effects.clip import Clip
from se_tf.pipeline.mixing.effects.coloured_noise import ColouredNoise
from se_tf.pipeline.mixing.effects.filter import Filter
from se_tf.pipeline.mixing.effects.gate import Gate
from se_tf.pipeline.mixing.effects.held_vowel import HeldVowel
from se_tf.pipeline.mixing.effects.hum import Hum
from se_tf.pipeline.mixing.effects.level_change import LevelChange
from se_tf.pipeline.mixing.effects.lowpass import LowPass
from se_tf.pipeline.mixing.effects.mute import Mute
from se_tf.pipeline.mixing.effects.opening import Opening
from se_tf.pipeline.mixing.effects.packet_loss import PacketLoss
from se_tf.pipeline.mixing.effects.pause import Pause
from se_tf.pipeline.mixing.effects.pitch import Pitch
from se_tf.pipeline.mixing.effects.reverb import Reverb
from se_tf.pipeline.mixing.effects.room import NoiseRoom, Room
from se_tf.pipeline.mixing.effects.rumble import Rumble
from se_tf.pipeline.mixing.effects.same_band import SameBand
from se_tf.pipeline.mixing.effects.speed import NoiseSpeed, Speed
from se_tf.pipeline.mixing.effects.turn import Turn
from se_tf.pipeline.mixing.effects.whisper import Whisper

# Each signal gets its effects in the order of these lists.
_EDITS: dict[str, type[Effect]] = {
    "speed": Speed,
    "pitch": Pitch,
    "held_vowel": HeldVowel,
    "opening": Opening,
    "turn": Turn,
    "level_change": LevelChange,
    "pause": Pause,
}
_BEFORE_PLUGINS: dict[str, type[Effect]] = {
    "gate": Gate,
    "whisper": Whisper,
    "noise_speed": NoiseSpeed,
    "babble": Babble,
    "coloured_noise": ColouredNoise,
    "hum": Hum,
    "clatter": Clatter,
    "room": Room,
    "noise_room": NoiseRoom,
    "filter": Filter,
    "bandpass": BandPass,
    "rumble": Rumble,
    "reverb": Reverb,
}
_AFTER_PLUGINS: dict[str, type[Effect]] = {
    "clip": Clip,
    "lowpass": LowPass,
    "packet_loss": PacketLoss,
    "mute": Mute,
    "same_band": SameBand,
}

# The speech gets these first, and keeps the level of the whole utterance, as a crop does.
SPEECH_EDITS = (*_EDITS, "mute")

BUILT_IN = _EDITS | _BEFORE_PLUGINS | _AFTER_PLUGINS
for _name, _effect in BUILT_IN.items():
    register_effect(_name, _effect)


def names() -> list[str]:
    """Returns all the effects in their order, with those of the plug-ins that are loaded."""
    plugins = [name for name in EFFECTS if name not in BUILT_IN]
    return [*_EDITS, *_BEFORE_PLUGINS, *plugins, *_AFTER_PLUGINS]
