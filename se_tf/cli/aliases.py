"""Other names that DeepSpeech and the generations of its PR 2622 have for our flags."""

import dataclasses

from se_tf.corpus.settings import NOISE, SPLITS, TALKER
from se_tf.pipeline.mixing.settings import MixSettings
from se_tf.util.sections import Section, setting
from se_tf.util.setting import Range


def _gain(name: str, default: Range, what: str) -> Range:
    text = f"{what} gain of the PR's generation 1."
    return setting(default, text, -100, 100, flag=NOISE + name, optional=True)


@dataclasses.dataclass(frozen=True, kw_only=True)
class FirstGeneration(Section):
    """Generation 1 of the PR set plain gains. If one is given, the other has its default."""

    group = MixSettings.group

    audio_db: Range | None = _gain("{}_audio_db", (-10.0, 0.0), "speech")
    noise_db: Range | None = _gain("{}_noise_db", (-50.0, -25.0), "noise")


ALIASES = {
    NOISE + "walk_dirs": NOISE + "train_dirs_or_files",
    "review_audio_steps": "augmentation_review_audio_steps",
    "save_checkpoint_dir": "checkpoint_dir",
    "load": "load_train",
}
for _split in SPLITS:
    for _name in (
        f"{NOISE}walk_{_split}_dirs",
        f"{_split}_augmentation_files",
        f"{_split}_augmentation_noise_files",
    ):
        ALIASES[_name] = f"{NOISE}{_split}_dirs_or_files"
    ALIASES[f"{_split}_augmentation_speech_files"] = f"{TALKER}{_split}_dirs_or_files"
for _name, _field in {
    "limit_audio_peak_dbfs": "limit_audio_peak_dbfs",
    "limit_noise_peak_dbfs": "limit_noise_peak_dbfs",
    "limit_speech_peak_dbfs": "limit_talker_peak_dbfs",
    "{}_audio_dbfs": "audio_dbfs",
    "{}_snr_db": "snr_db",
    "{}_noise_snr_db": "snr_db",
    "{}_speech_snr_db": "talker_snr_db",
    "{}_n_noises": "n_noises",
    "{}_n_speakers": "n_talkers",
}.items():
    for _end in ("min", "max"):
        ALIASES[f"audio_aug_{_name}".format(_end)] = str(
            MixSettings.declared()[_field].flag
        ).format(_end)
