"""Every flag, defined once. One flagfile serves all the commands; each takes what it needs.

The flags of the mixer and of the models follow from their own declarations, so those of a plug-in
are in `table` as soon as it is loaded.
"""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from absl import flags

from se_tf import audio, models
from se_tf.cli.aliases import ALIASES
from se_tf.corpus.features.registry import FEATURES, OF_MIXES
from se_tf.corpus.settings import SPLITS
from se_tf.pipeline.mixing import settings as mixing
from se_tf.pipeline.mixing.effects.base import EFFECTS
from se_tf.pipeline.mixing.settings import MAX_ABS_DB, NOISE, TALKER
from se_tf.pipeline.sampling.settings import (
    DEFAULT_BATCH_SIZE,
    DEFAULT_EVALUATION_SEED,
    DEFAULT_FEATURE,
    DEFAULT_QUANTILES,
    BatchSettings,
)
from se_tf.scoring import metrics
from se_tf.scoring.metrics.wer import DEFAULT_LANGUAGE, DEFAULT_RECOGNIZER
from se_tf.training.settings import OptimizerSettings, RunSettings
from se_tf.util.errors import InputError
from se_tf.util.rates import MODEL_RATE
from se_tf.util.setting import Cap, Setting

# The arguments of the library that messages name, where their flags are called otherwise.
RENAMED = {
    "batch_size": "train_batch_size",
    "noise_cache": NOISE + "cache",
    "speech_cache": TALKER + "cache",
}
OF_ENHANCING = ("attenuation_limit_db", "keep_high_band", "link_channels")
# Generation 1 of the PR set plain gains. These are its flags for the speech and for the noise.
FIRST_GENERATION = (NOISE + "{}_audio_db", NOISE + "{}_noise_db")


@dataclasses.dataclass(frozen=True)
class Flag:
    name: str
    default: Any
    help: str
    kind: str  # number, switch, choice, text, word (text in lower case), path or paths.
    limits: Setting | None = None
    group: str = ""
    split: str = ""  # The set whose files it names.
    is_for_training: bool = False  # A mixing flag that leaves dev and test as they are.
    effect: str = ""


def ends(pattern: str) -> tuple[str, str]:
    """The two flags of a range."""
    return pattern.format("min"), pattern.format("max")


def of_mixing(*settings: str) -> list[str]:
    """The flags of some fields of `MixSettings`."""
    patterns = (mixing.declared()[name].flag for name in settings)
    return [name for pattern in patterns for name in dict.fromkeys(ends(pattern))]


def _of_setting(pattern: str, setting: Setting, is_optional: bool = False) -> list[Flag]:
    def flag(name: str, default: Any, text: str) -> Flag:
        kind = {bool: "switch", str: "choice"}.get(type(default), "number")
        if kind == "number":
            default = int(default) if setting.whole else float(default)
        return Flag(name, None if is_optional else default, text, kind, setting)

    if not setting.is_range:
        return [flag(pattern, setting.default, setting.help)]
    both = zip(ends(pattern), setting.default, ("Lowest", "Highest"), strict=True)
    return [flag(name, default, f"{word} {setting.help}") for name, default, word in both]


def _number(name: str, default: Any, text: str, low: float, high: float = math.inf) -> Flag:
    """An integer flag if `low` is an int, and a float flag otherwise."""
    limits = Setting(default, text, low, high, whole=isinstance(low, int))
    return Flag(name, default, text, "number", limits)


def _switch(name: str, default: bool | None, text: str) -> Flag:
    return Flag(name, default, text, "switch")


def _choice(name: str, default: str | None, values: Sequence[str], text: str) -> Flag:
    return Flag(name, default, text, "choice", Setting(default, choices=values))


def _text(name: str, text: str, default: str | None = None) -> Flag:
    return Flag(name, default, text, "text")


def _path(name: str, text: str, *, several: bool = False) -> Flag:
    return Flag(name, None, text, "paths" if several else "path")


def _set_paths(pattern: str, text: str) -> list[Flag]:
    return [Flag(pattern.format(s), None, text.format(s), "paths", split=s) for s in SPLITS]


def _data() -> Iterator[Flag]:
    yield from _set_paths("{}_files", "Clean {} speech: CSVs or folders, with commas between.")
    yield from _set_paths(NOISE + "{}_dirs_or_files", "Noise for {}: folders, CSVs or files.")
    yield from _set_paths(
        TALKER + "{}_dirs_or_files", "Competing talkers for {}: folders, CSVs or files."
    )
    yield from _set_paths(
        "audio_aug_reverb_{}_dirs_or_files", "Impulse responses for {}: folders, CSVs or files."
    )
    yield from _set_paths(
        "{}_noisy_dir", "Ready-made noisy versions of the {} speech, with the same names."
    )
    for split in SPLITS:
        text = f"Use only the first N {split} utterances; 0 uses all."
        yield dataclasses.replace(_number(f"limit_{split}", 0, text, 0), split=split)
    yield _switch(
        "skip_bad_files", False, "Leave out, count and list the files that cannot be used."
    )
    yield _path(
        NOISE + "cache", "Keep decoded noise and impulse responses in this folder, not in memory."
    )
    yield _path(TALKER + "cache", "Keep decoded speech and talkers in this folder, not in memory.")
    yield _choice(
        "audio_decoder",
        "soundfile",
        ("soundfile", "tfio"),
        "tfio decodes in the graph at every use and keeps no decoded copy. It needs the io extra.",
    )


def _mixing() -> Iterator[Flag]:
    for name, about in mixing.declared().items():
        splits = EFFECTS[about.effect].splits if about.effect else SPLITS
        is_for_training = name in mixing.FOR_TRAINING or set(splits) == {"train"}
        for flag in _of_setting(about.flag, about.setting, about.is_optional) if about.flag else ():
            yield dataclasses.replace(flag, is_for_training=is_for_training, effect=about.effect)
    for pattern, what in zip(FIRST_GENERATION, ("speech", "noise"), strict=True):
        gain = Setting((0, 0), f"{what} gain of the PR's generation 1.", -100, 100)
        yield from _of_setting(pattern, gain, is_optional=True)
    yield _number("evaluation_seed", DEFAULT_EVALUATION_SEED, "Fixes the dev and test mixes.", 0)


def _batches() -> Iterator[Flag]:
    yield _number(
        "train_batch_size",
        DEFAULT_BATCH_SIZE,
        "B, the utterances in a step, on all devices together.",
        1,
    )
    yield _text(
        "stratify_by",
        f"{', '.join(FEATURES)}, placebo, {', '.join(OF_MIXES)}, a plug-in's feature, a CSV "
        "column, several of them as f3_mean+sex, or none for random batches.",
        DEFAULT_FEATURE,
    )
    yield _number(
        "n_quantiles",
        DEFAULT_QUANTILES,
        "J, the number of groups that share each batch equally.",
        1,
    )
    yield _text(
        "quantile_shares", "Unequal shares of the groups, as 3,2,2,1, or equal. Rows then repeat."
    )
    yield _number(
        "curriculum_epochs",
        None,
        "Epochs in which the curriculum moves to the usual shares and SNRs.",
        1,
    )
    yield _text("curriculum_shares", "The groups' shares in the first epoch, as 4,2,1,1.")
    yield _number(
        "curriculum_min_snr_db",
        None,
        "Lowest SNR of each noise in the first epoch.",
        -MAX_ABS_DB,
        MAX_ABS_DB,
    )
    yield _number(
        "curriculum_max_snr_db",
        None,
        "Highest SNR of each noise in the first epoch.",
        -MAX_ABS_DB,
        MAX_ABS_DB,
    )
    yield _number(
        "crop_seconds",
        BatchSettings.crop_seconds,
        "Length of a training example; 0 keeps whole utterances.",
        0.0,
        600,
    )
    yield _number(
        "random_seed",
        BatchSettings.seed,
        "Fixes initial weights, batches and training mixes.",
        0,
    )


def _model() -> Iterator[Flag]:
    sizes = "; ".join(f"{name}: {', '.join(models.recipe(name).sizes)}" for name in models.names())
    text = "cr (complex regression), sb (the bridge), light (causal), offline, or a plug-in's."
    yield Flag("model", "cr", text, "word")
    yield Flag("model_size", None, f"The first is the default. {sizes}.", "word")
    yield from _of_setting("model_rate_hz", MODEL_RATE)
    for model in models.names():
        for name, setting in models.recipe(model).options.items():
            yield from _of_setting(name, setting)


def _sampler() -> Iterator[Flag]:
    for model in models.names():
        for name, setting in models.recipe(model).sampler_options.items():
            yield from _of_setting(name, setting)


def _optimiser() -> Iterator[Flag]:
    yield _choice(
        "optimizer",
        OptimizerSettings.optimizer,
        ("adam", "muon"),
        "muon orthogonalises the updates of matrices, and leaves the other weights to Adam.",
    )
    for name, text, low, high in (
        ("learning_rate", "The optimiser's rate.", 0.0, math.inf),
        (
            "learning_rate_half_life",
            "Steps in which the rate halves, down to 5%; 0 keeps it.",
            0,
            math.inf,
        ),
        ("beta1", "Adam's decay of the mean gradient.", 0.0, 0.999999),
        ("beta2", "Adam's decay of the squared gradient.", 0.0, 0.999999),
        ("epsilon", "Adam's guard.", 1e-30, math.inf),
        ("weight_decay", "Each step shrinks the kernels by this times the rate.", 0.0, math.inf),
        (
            "clip_gradient_norm",
            "Cap on the norm of the whole gradient; 0 sets none.",
            0.0,
            math.inf,
        ),
        (
            "ema_decay",
            "Decay of the weight average that is validated and kept; 0 turns it off.",
            0.0,
            0.999999,
        ),
        ("plateau_epochs", "Epochs without a better dev loss that make a plateau.", 1, math.inf),
        ("plateau_reduction", "Factor on the rate at each plateau.", 0.0, 1),
    ):
        own = {model: models.recipe(model).optimizer.get(name) for model in models.names()}
        text += "".join(
            f" {value:g} for {model}." for model, value in own.items() if value is not None
        )
        yield _number(name, getattr(OptimizerSettings, name), text, low, high)
    yield _switch(
        "ema_warmup",
        OptimizerSettings.ema_warmup,
        "Let the average forget the initial weights quickly.",
    )
    yield _switch(
        "reduce_lr_on_plateau",
        OptimizerSettings.reduce_lr_on_plateau,
        "Lower the rate on a plateau.",
    )
    yield _text("train_layers", "Train only the layers whose names start with this. Default: all.")


def _run() -> Iterator[Flag]:
    yield _path(
        "checkpoint_dir", "The run's folder. Default: se_tf/checkpoints in the XDG data home."
    )
    yield _path("summary_dir", "TensorBoard's folder. Default: summaries in the run's folder.")
    yield _path(
        "load_checkpoint_dir",
        "Start a new run from this folder's weights, shipped or shipped-offline.",
    )
    yield _switch(
        "shipped_effects", True, "In fine-tuning a shipped model, use the effects of its training."
    )
    yield _choice(
        "load_train",
        "auto",
        ("auto", "best", "last", "init"),
        "Which weights of --load_checkpoint_dir to start from; init takes none.",
    )
    yield _number(
        "epochs",
        RunSettings.epochs,
        "Stop after this many epochs.",
        1,
    )
    yield _number(
        "max_steps", RunSettings.max_steps, "Stop after this many steps; 0 sets no limit.", 0
    )
    yield _switch(
        "early_stop", RunSettings.early_stop, "Stop when the dev loss no longer improves."
    )
    yield _number(
        "es_epochs", RunSettings.es_epochs, "Patience: epochs without a better dev loss.", 1
    )
    yield _number(
        "es_min_delta",
        RunSettings.es_min_delta,
        "The least fall in dev loss that renews patience.",
        0.0,
    )
    yield _number(
        "checkpoint_secs",
        RunSettings.checkpoint_secs,
        "Save this often, and after each epoch.",
        0.0,
    )
    yield _number(
        "max_to_keep", RunSettings.max_to_keep, "Training states to keep; 0 keeps all.", 0
    )
    yield _number(
        "augmentation_review_audio_steps",
        0,
        "Put one mix of each of the first N steps in TensorBoard.",
        0,
        1000,
    )
    yield _number("profile_steps", 0, "Record a TensorBoard profile of this many steps.", 0, 1000)


def _devices() -> Iterator[Flag]:
    yield _choice(
        "precision",
        "float32",
        ("float32", "bfloat16", "float16"),
        "Of the network in training; weights stay float32.",
    )
    yield _switch(
        "xla",
        None,
        "Compile the training step. Default: for cr and sb on a GPU, and for light on a CPU.",
    )
    yield _number(
        "gradient_accumulation_steps",
        None,
        "Compute each device's share of a batch in this many parts, to save memory. "
        "Default: 1, but as many as are fastest for cr and sb on a CPU.",
        1,
    )
    yield _number(
        "virtual_cpus", 1, "Split the CPU into devices, to rehearse a run on several GPUs.", 1, 64
    )


def _evaluation() -> Iterator[Flag]:
    default = ",".join(metric.name for metric in metrics.DEFAULT)
    known = ", ".join(metrics.METRICS)
    yield _text(
        "metrics",
        f"Any of {known}, or a plug-in's. Default: {default}. Recordings that have no clean "
        "version get DNSMOS.",
    )
    yield _text(
        "recognizer",
        "For wer: a Whisper or wav2vec2 model on Hugging Face, its folder, or a plug-in's.",
        DEFAULT_RECOGNIZER,
    )
    yield _text("recognizer_language", "For wer: the language of the speech.", DEFAULT_LANGUAGE)
    yield _path("report_dir", "Where scores go. Default: report in the run's folder.")
    yield _number(
        "report_examples", 3, "Utterances of each set to write into the report, to listen to.", 0
    )
    yield _switch(
        "spread_examples",
        False,
        "Take the report's examples from all over the set, not from its start.",
    )
    yield _choice(
        "load_evaluate",
        "auto",
        ("auto", "best", "last"),
        "Which of a run's weights to use.",
    )
    yield _path(
        "clean_dir",
        "A ready-made set: the clean files. Without them, the score is DNSMOS.",
        several=True,
    )
    yield _path(
        "noisy_dir", "A ready-made set: the noisy files, with the same names.", several=True
    )
    yield _path(
        "enhanced_dir", "Score this output of any system, in place of a checkpoint's.", several=True
    )
    yield _switch("remove_lag", True, "Move ready-made files into line with the clean ones first.")


def _enhancing() -> Iterator[Flag]:
    yield _path("input", "A noisy file, a folder of them, or - for raw samples on standard input.")
    yield _path(
        "output", "The enhanced file, a folder for them, or - for raw samples on standard output."
    )
    yield _switch("overwrite", False, "Replace outputs that exist. An input is never replaced.")
    yield from _of_setting(
        "attenuation_limit_db",
        Cap(0, "Leave the noise in, this many dB down. Default: no limit.", 0),
        is_optional=True,
    )
    yield _switch(
        "keep_high_band", True, "Keep what lies above the model's band, or else remove it."
    )
    yield _switch(
        "link_channels",
        None,
        "Give all channels one gain, so a voice stays in place. Default: for stereo and "
        "surround, but not for multitrack.",
    )
    yield _switch("skip_existing", False, "Leave outputs that exist, to continue a folder.")
    yield _number("bit_rate_kbps", 0, "For lossy outputs. 0 keeps that of a lossy input.", 0, 2000)
    yield _choice(
        "pcm_format", "s16le", ("s16le", "s32le", "f32le"), "The format of raw samples, in and out."
    )
    yield _number(
        "pcm_rate_hz",
        None,
        "The sample rate of raw input, which does not state it.",
        audio.MIN_RATE_HZ,
        audio.MAX_RATE_HZ,
    )
    yield _number(
        "pcm_channels",
        1,
        "The channels of raw input, which are interleaved.",
        1,
        audio.MAX_CHANNELS,
    )


def _exporting() -> Iterator[Flag]:
    yield _text(
        "export_formats", "Any of saved_model,onnx,litert. Default: all that the model allows."
    )


def _writing_mixes() -> Iterator[Flag]:
    yield _choice(
        "split",
        "train",
        SPLITS,
        "The set to write. For se-tf rank, the set to score, dev by default.",
    )
    yield _path("output_dir", "A new or empty folder for the mixes, or for an exported model.")
    yield _choice("wav_bits", "32", ("16", "32"), "Mixes as 16-bit integers or 32-bit floats.")


def _study() -> Iterator[Flag]:
    yield _path("study_dir", "The folder for a study's runs and report.")
    yield _text(
        "study_datasets", "A flagfile for each data set. Default: the data of the other flags."
    )
    yield _text("study_models", "Models, as cr,sb:small, or flagfiles. Default: --model.")
    yield _text(
        "study_samplers",
        "Features or flagfiles to compare with random batches. Default: --stratify_by.",
    )
    yield _text(
        "study_seeds", "The seeds that each sampler is trained with, as 1,2,3 or 1-5.", "1,2,3"
    )
    yield _text("study_batch_sizes", "Sweep --train_batch_size over these.")
    yield _text("study_quantiles", "Sweep --n_quantiles over these.")
    yield _number(
        "study_folds", 1, "Cross-validate over the training speakers; 1 uses --test_files.", 1, 99
    )
    yield _text(
        "study_group_by",
        "The column that balances folds and divides results, or none. Default: group, if there.",
    )
    yield _text(
        "study_primary_metric", "The one metric that gets verdicts. Default: all of --metrics."
    )
    yield _number(
        "study_parallel", 1, "Runs at a time; they share out the cores and the GPUs.", 1, 256
    )
    yield _text(
        "study_shard", "I/N does part I of N, from 0. Runs that are compared stay together."
    )
    yield _choice(
        "study_only", None, ("plan", "report"), "Only print the plan, or only write the report."
    )


def _ranking() -> Iterator[Flag]:
    yield _number(
        "rank_examples", 480, "Training examples whose gradients are taken; 0 takes none.", 0, 4000
    )


def _listening_test() -> Iterator[Flag]:
    yield _number("listening_trials", 8, "Utterances to rate for each data set and model.", 2, 50)
    yield _path("ratings", "Analyse these files of ratings, or folders of them.", several=True)


def _plugins() -> Iterator[Flag]:
    yield _text("plugins", "Python files or modules that add models, features, metrics or effects.")


def _console() -> Iterator[Flag]:
    yield _switch("show_progressbar", True, "Show progress bars.")
    yield _number(
        "log_level", 1, "0 debug, with TensorFlow's own log; 1 info; 2 warnings; 3 errors.", 0, 3
    )


_GROUPS = {
    "Data": _data,
    "Mixing": _mixing,
    "Batches": _batches,
    "Model": _model,
    "Sampler": _sampler,
    "Optimiser": _optimiser,
    "Run": _run,
    "Devices": _devices,
    "Evaluation": _evaluation,
    "Enhancing": _enhancing,
    "Exporting": _exporting,
    "Writing mixes": _writing_mixes,
    "Study": _study,
    "Ranking": _ranking,
    "Listening test": _listening_test,
    "Plug-ins": _plugins,
    "Console": _console,
}
GROUPS = tuple(_GROUPS)


def table() -> dict[str, Flag]:
    """Every flag by its name, in the order in which the docs list them."""
    found: dict[str, Flag] = {}
    for group, make in _GROUPS.items():
        for flag in make():
            if flag.name in found or flag.name in ALIASES:
                raise InputError(
                    f"There is a flag --{flag.name} already. Rename it in the plug-in."
                )
            found[flag.name] = dataclasses.replace(flag, group=group)
    return found


class _Word(flags.ArgumentParser):
    def parse(self, argument: str) -> str:
        return argument.lower()


def define(values: flags.FlagValues) -> None:
    """Gives `values` the flags that it lacks."""
    for flag in (flag for flag in table().values() if flag.name not in values):
        about, limits = (flag.name, flag.default, flag.help), flag.limits
        if flag.kind == "switch":
            flags.DEFINE_boolean(*about, flag_values=values)
        elif limits is None:
            parser = _Word() if flag.kind == "word" else flags.ArgumentParser()
            flags.DEFINE(parser, *about, values, flags.ArgumentSerializer())
        elif flag.kind == "choice":
            choices = flags.EnumParser(limits.choices, case_sensitive=False)
            flags.DEFINE(choices, *about, values, flags.ArgumentSerializer())
        else:
            (flags.DEFINE_integer if limits.whole else flags.DEFINE_float)(
                *about, flag_values=values
            )
            flags.register_validator(
                flag.name, _check(limits), f"must be {limits.expected}.", values
            )
    for name, original in ALIASES.items():
        if name not in values:
            flags.DEFINE_alias(name, original, values)


def _check(limits: Setting) -> Callable[[Any], bool]:
    return lambda value: value is None or limits.allows(value)
