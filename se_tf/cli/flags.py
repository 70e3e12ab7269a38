"""Every flag, defined once. One flagfile serves all the commands; each uses what it needs."""

import math
from collections.abc import Callable
from typing import Any

from absl import flags

from se_tf import audio, models, settings
from se_tf.corpus.features import praat
from se_tf.settings import SPLITS

FLAGS = flags.FLAGS

NOISE = "audio_aug_mix_noise_"
TALKER = "audio_aug_mix_speech_"

GROUPS: dict[str, list[str]] = {}  # Flag names by heading, in the order that help lists them.
PATHS: set[str] = set()  # Flags that name one file or folder.
PATH_LISTS: set[str] = set()  # Flags that name several, with commas between.
RANGES: dict[str, tuple[str, str]] = {}  # The (min, max) flags of each range in MixSettings.
MIX_FIELDS: dict[str, str] = {}  # The flag of each other field in MixSettings.

_MIX, _RUN = settings.MixSettings(), settings.RunSettings
_OPTIMIZER, _DB = settings.OptimizerSettings(), settings.MAX_ABS_DB


def _define(define: Callable[..., Any], name: str, default: Any, *rest: Any, **more: Any) -> None:
    define(name, default, *rest, **more)
    GROUPS[next(reversed(GROUPS))].append(name)


def _number(name: str, default: Any, text: str, low: float, high: float = math.inf) -> None:
    """An integer flag if `low` is an int, and a float flag otherwise."""
    whole = isinstance(low, int)
    _define(flags.DEFINE_integer if whole else flags.DEFINE_float, name, default, text)
    expected = f"at least {low:g}" if high == math.inf else f"within {low:g}..{high:g}"
    allows_infinity = "_limit_" in name

    def is_valid(value: float | None) -> bool:
        return value is None or (low <= value <= high and (allows_infinity or value < math.inf))

    flags.register_validator(name, is_valid, f"must be {expected}.")


def _switch(name: str, default: bool | None, text: str) -> None:
    _define(flags.DEFINE_boolean, name, default, text)


def _choice(name: str, default: str | None, values: Any, text: str) -> None:
    _define(flags.DEFINE_enum, name, default, list(values), text, case_sensitive=False)


def _string(name: str, text: str) -> None:
    _define(flags.DEFINE_string, name, None, text)


def _path(name: str, text: str, *, several: bool = False) -> None:
    _string(name, text)
    (PATH_LISTS if several else PATHS).add(name)


def _set_paths(pattern: str, text: str) -> None:
    for split in SPLITS:
        _path(pattern.format(split), text.format(split), several=True)


def _range(field: str, pattern: str, text: str, low: float = -_DB, high: float = _DB) -> None:
    names = RANGES[field] = (pattern.format("min"), pattern.format("max"))
    defaults = getattr(_MIX, field, None) or (None, None)
    for name, default, word in zip(names, defaults, ("Lowest", "Highest"), strict=True):
        _number(name, default, f"{word} {text}", low, high)


def _mix_number(field: str, name: str, text: str, low: float, high: float = math.inf) -> None:
    MIX_FIELDS[field] = name
    _number(name, getattr(_MIX, field), text, low, high)


GROUPS["Data"] = []
_set_paths("{}_files", "Clean {} speech: CSVs or folders, with commas between.")
_set_paths(NOISE + "{}_dirs_or_files", "Noise for {}: folders, CSVs or files.")
_set_paths(TALKER + "{}_dirs_or_files", "Competing talkers for {}: folders, CSVs or files.")
_set_paths("audio_aug_reverb_{}_dirs_or_files", "Impulse responses for {}: folders, CSVs or files.")
_set_paths("{}_noisy_dir", "Ready-made noisy versions of the {} speech, with the same names.")
for _split in SPLITS:
    _number(f"limit_{_split}", 0, f"Use only the first N {_split} utterances; 0 uses all.", 0)
_switch("skip_bad_files", False, "Leave out, count and list the files that cannot be used.")
_path(NOISE + "cache", "Keep decoded noise and impulse responses in this folder, not in memory.")
_path(TALKER + "cache", "Keep decoded speech and talkers in this folder, not in memory.")
_choice(
    "audio_decoder",
    "soundfile",
    ("soundfile", "tfio"),
    "tfio decodes in the graph at every use and keeps no decoded copy. It needs the io extra.",
)

GROUPS["Mixing"] = []
_range("snr_db", NOISE + "{}_snr_db", "SNR of each noise.")
_range("audio_dbfs", NOISE + "{}_audio_dbfs", "level of the speech; 0 is an RMS of 1.")
_range("n_noises", NOISE + "{}_n_noises", "number of noises in a mix.", 0, settings.MAX_SOURCES)
_range("talker_snr_db", TALKER + "{}_snr_db", "SNR of each competing talker.")
_range(
    "n_talkers", TALKER + "{}_n_speakers", "number of talkers in a mix.", 0, settings.MAX_SOURCES
)
for _field, _name, _what in (
    ("limit_audio_peak_dbfs", NOISE + "limit_audio_peak_dbfs", "the speech"),
    ("limit_noise_peak_dbfs", NOISE + "limit_noise_peak_dbfs", "each noise"),
    ("limit_talker_peak_dbfs", TALKER + "limit_speech_peak_dbfs", "each talker"),
):
    _mix_number(_field, _name, f"Cap on the loudest 100 ms of {_what}.", -_DB)
MIX_FIELDS["draw_by"] = NOISE + "draw_by"
_choice(
    NOISE + "draw_by", _MIX.draw_by, settings.NOISE_DRAWS, "Draw noises and talkers evenly by this."
)
_mix_number(
    "first_epoch", NOISE + "first_epoch", "Leave training speech clean before this epoch.", 0
)
for _field, _name, _what in (
    ("clean_probability", NOISE + "clean_probability", "training examples that are left clean"),
    ("reverb_probability", "audio_aug_reverb_probability", "examples that get an impulse response"),
    (
        "filter_probability",
        "audio_aug_filter_probability",
        "training signals that get a random filter",
    ),
    (
        "bandpass_probability",
        "audio_aug_bandpass_probability",
        "training examples that get a narrower band",
    ),
    ("clip_probability", "audio_aug_clip_probability", "examples whose noisy side is clipped"),
):
    _mix_number(_field, _name, f"Share of {_what}.", 0.0, 1)
_range("clip_db", "audio_aug_{}_clip_db", "depth of clipping, below the noisy peak.", 0.0)
_range(
    "audio_gain_db", NOISE + "{}_audio_gain_db", "plain gain of the speech, in place of a level."
)
_range(
    "first_audio_db", NOISE + "{}_audio_db", "speech gain of the PR's generation 1.", -100.0, 100
)
_range("first_noise_db", NOISE + "{}_noise_db", "noise gain of the PR's generation 1.", -100.0, 100)
_number("evaluation_seed", settings.DEFAULT_EVALUATION_SEED, "Fixes the dev and test mixes.", 0)

GROUPS["Batches"] = []
_number(
    "train_batch_size",
    settings.DEFAULT_BATCH_SIZE,
    "Utterances in a step, on all devices together.",
    1,
)
_define(
    flags.DEFINE_string,
    "stratify_by",
    settings.DEFAULT_FEATURE,
    f"{', '.join(praat.FEATURES)}, placebo, a CSV column of numbers or labels, several of them "
    "as f3_mean+sex, or none for random batches.",
)
_number("n_quantiles", settings.DEFAULT_QUANTILES, "Groups that share each batch equally.", 1)
_string("quantile_shares", "Unequal shares of the groups, as 3,2,2,1, or equal. Rows then repeat.")
_number("curriculum_epochs", None, "Epochs from the next three flags to the usual values.", 1)
_string("curriculum_shares", "The groups' shares in the first epoch, as 4,2,1,1.")
_number("curriculum_min_snr_db", None, "Lowest SNR of each noise in the first epoch.", -_DB, _DB)
_number("curriculum_max_snr_db", None, "Highest SNR of each noise in the first epoch.", -_DB, _DB)
_number(
    "crop_seconds",
    settings.BatchSettings.crop_seconds,
    "Length of a training example; 0 keeps whole utterances.",
    0.0,
    600,
)
_number(
    "random_seed",
    settings.BatchSettings.seed,
    "Fixes initial weights, batches and training mixes.",
    0,
)

GROUPS["Model"] = []
_SB = models.recipe("sb").options
_SIZES = "; ".join(f"{name}: {', '.join(models.recipe(name).sizes)}" for name in models.names())
_choice("model", "cr", models.names(), "Complex regression, a light causal model, or the bridge.")
_define(flags.DEFINE_string, "model_size", None, f"The first is the default. {_SIZES}.")
_number("sb_k", _SB["sb_k"], "Base of the bridge's noise schedule.", 1.001, 1000)
_number("sb_c", _SB["sb_c"], "Scale of the bridge's noise schedule.", 1e-6, 1000)

GROUPS["Sampler"] = []
_choice("sb_sampler", _SB["sb_sampler"], ("sde", "ode"), "How the bridge is crossed.")
_number(
    "sb_steps", _SB["sb_steps"], "Network passes that the bridge makes for each file.", 1, 10000
)
_number("sb_seed", _SB["sb_seed"], "Fixes the SDE sampler's noise.", 0, 2**31 - 1)

GROUPS["Optimiser"] = []
_choice(
    "optimizer",
    _OPTIMIZER.optimizer,
    ("adam", "muon"),
    "muon orthogonalises the updates of matrices, and leaves the other weights to Adam.",
)
for _name, _text, _low, _high in (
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
    ("clip_gradient_norm", "Cap on the norm of the whole gradient; 0 sets none.", 0.0, math.inf),
    (
        "ema_decay",
        "Decay of the weight average that is validated and kept; 0 turns it off.",
        0.0,
        0.999999,
    ),
    ("plateau_epochs", "Epochs without a better dev loss that make a plateau.", 1, math.inf),
    ("plateau_reduction", "Factor on the rate at each plateau.", 0.0, 1),
):
    _own = {name: models.recipe(name).optimizer.get(_name) for name in models.names()}
    _text += "".join(f" {value:g} for {name}." for name, value in _own.items() if value is not None)
    _number(_name, getattr(_OPTIMIZER, _name), _text, _low, _high)
_switch("ema_warmup", _OPTIMIZER.ema_warmup, "Let the average forget the initial weights quickly.")
_switch("reduce_lr_on_plateau", _OPTIMIZER.reduce_lr_on_plateau, "Lower the rate on a plateau.")

GROUPS["Run"] = []
_path("checkpoint_dir", "The run's folder. Default: se_tf/checkpoints in the XDG data home.")
_path("summary_dir", "TensorBoard's folder. Default: summaries in the run's folder.")
_path("load_checkpoint_dir", "Start a new run from the weights in this folder, or from: shipped.")
_choice(
    "load_train",
    "auto",
    ("auto", "best", "last", "init"),
    "Which of those weights; init takes none.",
)
_number("epochs", _RUN.epochs, "Stop after this many epochs. For se_tf.mix the default is 1.", 1)
_number("max_steps", _RUN.max_steps, "Stop after this many steps; 0 sets no limit.", 0)
_switch("early_stop", _RUN.early_stop, "Stop when the dev loss no longer improves.")
_number("es_epochs", _RUN.es_epochs, "Patience: epochs without a better dev loss.", 1)
_number("es_min_delta", _RUN.es_min_delta, "The least fall in dev loss that renews patience.", 0.0)
_number("checkpoint_secs", _RUN.checkpoint_secs, "Save this often, and after each epoch.", 0.0)
_number("max_to_keep", _RUN.max_to_keep, "Training states to keep; 0 keeps all.", 0)
_number(
    "augmentation_review_audio_steps",
    0,
    "Put one mix of each of the first N steps in TensorBoard.",
    0,
    1000,
)
_number("profile_steps", 0, "Record a TensorBoard profile of this many steps.", 0, 1000)

GROUPS["Devices"] = []
_choice(
    "precision",
    "float32",
    ("float32", "bfloat16", "float16"),
    "Of the network in training; weights stay float32.",
)
_switch(
    "xla",
    None,
    "Compile the training step. Default: for cr and sb on a GPU, and for light on a CPU.",
)
_number(
    "gradient_accumulation_steps",
    None,
    "Compute each device's share of a batch in this many parts, to save memory. "
    "Default: 1, but as many as are fastest for cr and sb on a CPU.",
    1,
)
_number("virtual_cpus", 1, "Split the CPU into devices, to rehearse a run on several GPUs.", 1, 64)

GROUPS["Evaluation"] = []
_path("report_dir", "Where scores go. Default: report in the run's folder.")
_number("report_examples", 3, "Utterances of each set to write there, to listen to.", 0)
_switch("spread_examples", False, "Take those from all over the set, not from its start.")
_choice(
    "load_evaluate", "auto", ("auto", "best", "last"), "Which weights to evaluate or enhance with."
)
_path(
    "clean_dir",
    "A ready-made set: the clean files. Without them, the score is DNSMOS.",
    several=True,
)
_path("noisy_dir", "A ready-made set: the noisy files, with the same names.", several=True)
_path("enhanced_dir", "Score this output of any system, in place of a checkpoint's.", several=True)

GROUPS["Enhancing"] = []
_path("input", "A noisy file, a folder of them, or - for raw samples on standard input.")
_path("output", "The enhanced file, a folder for them, or - for raw samples on standard output.")
_switch("overwrite", False, "Replace files in the output folder. An input is never replaced.")
_number("attenuation_limit_db", None, "Leave the noise in, this far down. Default: no limit.", 0.0)
_choice("pcm_format", "s16le", ("s16le", "s32le", "f32le"), "Of raw samples, in and out.")
_number(
    "pcm_rate_hz", settings.SAMPLE_RATE_HZ, "Of raw input.", audio.MIN_RATE_HZ, audio.MAX_RATE_HZ
)
_number("pcm_channels", 1, "Of raw input; they are interleaved.", 1, audio.MAX_CHANNELS)

GROUPS["Exporting"] = []
_string("export_formats", "Any of saved_model,onnx,litert. Default: all that the model allows.")

GROUPS["Writing mixes"] = []
_choice("split", "train", SPLITS, "The set to write. For se_tf.rank, the set to score: dev.")
_path("output_dir", "A new or empty folder for the mixes, or for an exported model.")

GROUPS["Study"] = []
_path("study_dir", "The folder for a study's runs and report.")
_string("study_datasets", "A flagfile for each data set. Default: the data of the other flags.")
_string("study_models", "Models, as cr,sb:small, or flagfiles. Default: --model.")
_string(
    "study_samplers",
    "Features or flagfiles to compare with random batches. Default: --stratify_by.",
)
_define(flags.DEFINE_string, "study_seeds", "1,2,3", "The seeds of every arm, as 1,2,3 or 1-5.")
_string("study_batch_sizes", "Sweep --train_batch_size over these.")
_string("study_quantiles", "Sweep --n_quantiles over these.")
_number("study_folds", 1, "Cross-validate over the training speakers; 1 uses --test_files.", 1, 99)
_string(
    "study_group_by",
    "The column that balances folds and divides results, or none. Default: group, if there.",
)
_number("study_parallel", 1, "Runs at a time; they share out the cores and the GPUs.", 1, 256)
_string("study_shard", "I/N does part I of N, from 0. Runs that are compared stay together.")
_choice("study_only", None, ("plan", "report"), "Only print the plan, or only write the report.")

GROUPS["Listening test"] = []
_number("listening_trials", 8, "Utterances to rate for each data set and model.", 2, 50)
_path("ratings", "Analyse these files of ratings, or folders of them.", several=True)

GROUPS["Console"] = []
_switch("show_progressbar", True, "Show progress bars.")
_number("log_level", 1, "0 debug, with TensorFlow's own log; 1 info; 2 warnings; 3 errors.", 0, 3)

# Other names that DeepSpeech and the generations of its PR 2622 have for these flags.
ALIASES = {
    NOISE + "walk_dirs": NOISE + "train_dirs_or_files",
    "review_audio_steps": "augmentation_review_audio_steps",
    "save_checkpoint_dir": "checkpoint_dir",
    "audio_aug_limit_audio_peak_dbfs": MIX_FIELDS["limit_audio_peak_dbfs"],
    "audio_aug_limit_noise_peak_dbfs": MIX_FIELDS["limit_noise_peak_dbfs"],
    "audio_aug_limit_speech_peak_dbfs": MIX_FIELDS["limit_talker_peak_dbfs"],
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
    "audio_dbfs": "audio_dbfs",
    "snr_db": "snr_db",
    "noise_snr_db": "snr_db",
    "speech_snr_db": "talker_snr_db",
    "n_noises": "n_noises",
    "n_speakers": "n_talkers",
}.items():
    ALIASES[f"audio_aug_min_{_name}"], ALIASES[f"audio_aug_max_{_name}"] = RANGES[_field]
for _name, _original in ALIASES.items():
    flags.DEFINE_alias(_name, _original)
