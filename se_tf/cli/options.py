"""The settings that only commands have. They may stand in the flagfile that all commands share."""

import dataclasses
from pathlib import Path

from se_tf import audio
from se_tf.corpus.settings import SPLITS
from se_tf.training.settings import Replacing
from se_tf.util.paths import Paths
from se_tf.util.sections import Section, setting
from se_tf.util.setting import Location, Locations, Text, Words


@dataclasses.dataclass(frozen=True, kw_only=True)
class Outputs(Replacing):
    output_dir: Path | None = setting(
        None, "A folder for the mixes, the export or the tables.", kind=Location, group="Outputs"
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Files(Replacing):
    group = "Files and pipes"

    input: str | None = setting(
        None, "A noisy file, a folder of them, or - for raw samples on standard input.", kind=Text
    )
    output: str | None = setting(
        None,
        "The enhanced file, a folder for them, or - for raw samples on standard output.",
        kind=Text,
    )
    removed: Path | None = setting(
        None, "Also write what was taken out: a file, or a folder for a folder.", kind=Location
    )
    skip_existing: bool = setting(False, "Leave outputs that exist, to continue a folder.")
    bit_rate_kbps: int = setting(0, "For lossy outputs. 0 keeps that of a lossy input.", 0, 2000)
    pcm_format: str = setting(
        "s16le", "The format of raw samples, in and out.", choices=("s16le", "s32le", "f32le")
    )
    pcm_rate_hz: int | None = setting(
        audio.DEFAULT_RATE_HZ,
        "The sample rate of raw input, which does not state it.",
        audio.MIN_RATE_HZ,
        audio.MAX_RATE_HZ,
        optional=True,
    )
    pcm_channels: int = setting(
        1, "The channels of raw input, which are interleaved.", 1, audio.MAX_CHANNELS
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Room(Section):
    group = "Enhancing"

    dereverb: bool = setting(False, "Remove the room's echo too, with the model shipped-dereverb.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Live(Section):
    group = "Live"

    list_devices: bool = setting(False, "List the sound devices, and do nothing else.")
    input_device: str | None = setting(
        None,
        "The microphone, by number or by a part of its name. Default: the system's.",
        kind=Text,
    )
    output_device: str | None = setting(
        None, "Where the sound goes. Default: a virtual microphone, on Linux.", kind=Text
    )
    buffer_ms: float = setting(
        48.0, "The devices' buffers. More means fewer dropouts, and more delay.", 1, 1000
    )
    live_seconds: float = setting(0.0, "Stop after this long; 0 goes on until Ctrl-C.", 0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Exporting(Outputs):
    group = "Exporting"

    export_formats: tuple[str, ...] | None = setting(
        None,
        "Any of saved_model,onnx,litert,keras. Default: those of the first three that the model "
        "allows.",
        kind=Words,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class OneSet(Section):
    split: str | None = setting(
        "train",
        "The set to write. For se-tf rank, the set to score, dev by default.",
        choices=SPLITS,
        adapts=True,
        group="Writing mixes",
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class WritingMixes(Outputs, OneSet):
    group = "Writing mixes"

    wav_bits: str = setting(
        "32", "Mixes as 16-bit integers or 32-bit floats.", choices=("16", "32")
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Ranking(OneSet):
    group = "Ranking"

    rank_examples: int = setting(
        480, "Training examples whose gradients are taken; 0 takes none.", 0, 4000
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Listening(Section):
    group = "Listening test"

    listening_trials: int = setting(8, "Utterances to rate for each data set and model.", 2, 50)
    ratings: Paths = setting(
        (), "Analyse these files of ratings, or folders of them.", kind=Locations
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plugins(Section):
    group = "Plug-ins"

    plugins: str | None = setting(
        None, "Python files or modules that add models, features, metrics or effects.", kind=Text
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Console(Section):
    group = "Console"

    show_progressbar: bool = setting(True, "Show progress bars.")
    log_level: int = setting(
        1, "0 debug, with TensorFlow's own log; 1 info; 2 warnings; 3 errors.", 0, 3
    )
