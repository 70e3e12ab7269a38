"""Turns parsed flags into settings objects, and back into a flagfile."""

import copy
import dataclasses
import functools
import logging
import math
import re
import shlex
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, TypeVar

from se_tf import models
from se_tf.cli import arguments, flags, folders
from se_tf.cli.arguments import Given
from se_tf.cli.flags import FIRST_GENERATION
from se_tf.corpus import listing
from se_tf.corpus.settings import SPLITS, LoadSettings, Sources
from se_tf.models import checkpoints
from se_tf.pipeline.mixing import effects
from se_tf.pipeline.mixing import settings as mixing
from se_tf.pipeline.mixing.settings import NOISE, TALKER, MixSettings
from se_tf.pipeline.sampling import strata
from se_tf.pipeline.sampling.settings import BatchSchedule, BatchSettings
from se_tf.scoring import metrics
from se_tf.scoring.metrics.base import Metric
from se_tf.training.settings import (
    FINE_TUNING_RATE,
    DeviceSettings,
    OptimizerSettings,
    RunSettings,
    TrainingSettings,
)
from se_tf.util.errors import InputError
from se_tf.util.rates import DEFAULT_RATE_HZ

log = logging.getLogger(__name__)

Settings = TypeVar("Settings")

# The groups that a run's flags.txt holds. Plug-ins are never among them.
TRAINING_GROUPS = ("Data", "Mixing", "Batches", "Model", "Sampler", "Optimiser", "Run", "Devices")
PEAK_LIMITS = ("limit_audio_peak_dbfs", "limit_noise_peak_dbfs")
_FIRST_GENERATION_DEFAULTS = ((-10.0, 0.0), (-50.0, -25.0))
_REVERB = "audio_aug_reverb_probability"
_FOLLOWING_FOLDERS = ("summary_dir", "report_dir")


class Config:
    """The flags' values. Making one checks all that can be checked without reading any data.

    `of_trained_model` is for a command that only reads a model. `adopted` names the flags that came
    from its run and not from the user. `prefers_shipped` is as in `folders.trained`.
    """

    def __init__(
        self,
        given: Given,
        *,
        of_trained_model: bool = False,
        prefers_shipped: bool = False,
        adopted: Collection[str] = (),
    ) -> None:
        self._table, self._adopted, self._is_trained = flags.table(), adopted, of_trained_model
        self.given = {name for name, value in given.items() if value != ""}
        self.values: dict[str, Any] = {name: flag.default for name, flag in self._table.items()}
        for name in self.given:
            self.values[name] = _expanded(self._table[name], given[name])
        self._resolve_folders(folders.trained(given, prefers_shipped) if of_trained_model else None)
        self._inherited = {} if of_trained_model else self._inherit()
        for name, value in self._inherited.items():
            self._default(name, value)
        self.mix = self._resolve_mix()
        self.values[_REVERB] = self.mix.reverb_probability
        self.batches = self._resolve_batches()
        caches = self._given([NOISE + "cache", TALKER + "cache"])
        if caches and self["audio_decoder"] == "tfio":
            raise InputError(f"--audio_decoder=tfio keeps no decoded audio. Drop --{min(caches)}.")

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    def require(self, *names: str) -> None:
        for name in names:
            if not self[name]:
                raise InputError(f"--{name} is missing. {self._table[name].help}")

    def names(self, *groups: str) -> list[str]:
        """The flags of the groups. Those of a plug-in's effect count only while it is on."""
        used = ("", *effects.BUILT_IN)
        return [
            flag.name
            for group in groups
            for flag in self._table.values()
            if flag.group == group
            and (flag.effect in used or self[f"audio_aug_{flag.effect}_probability"])
        ]

    def _given(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: self[name] for name in names if name in self.given}

    def _default(self, name: str, value: Any) -> None:
        if name not in self.given:
            self.values[name] = value

    def _resolve_folders(self, trained: Path | None) -> None:
        self._default("checkpoint_dir", trained or folders.default())
        own = self["checkpoint_dir"]
        self._default("summary_dir", own / "summaries")
        self._default("report_dir", None if _is_shipped(own) else own / "report")
        self.values["checkpoint_dir"] = trained or own
        if self["load_checkpoint_dir"] == self["checkpoint_dir"]:  # DeepSpeech's way to resume.
            self.values["load_checkpoint_dir"] = None

    def _inherit(self) -> dict[str, Any]:
        """Defaults that depend on where a run starts from. One that has begun keeps its own."""
        own = checkpoints.CheckpointFolder(self["checkpoint_dir"])
        if begun := own.read_identity() if self["train_files"] else {}:
            names = [_REVERB] + ["learning_rate"] * bool(begun.get("origin"))
            names += (
                _shipped_effects() if begun.get("origin") in checkpoints.SHIPPED_FOLDERS else ()
            )
            saved = begun["fixed"] | begun["adjustable"]
            return {name: saved[f"--{name}"] for name in names if f"--{name}" in saved}
        is_wanted = self["shipped_effects"] and self["load_train"] != "init"
        is_wanted = is_wanted and not self["train_noisy_dir"]  # A pair's noise is not to be edited.
        return _shipped_effects() if is_wanted and _is_shipped(self["load_checkpoint_dir"]) else {}

    def _range(self, pattern: str, default: tuple[float, float] | None = None) -> Any:
        low_name, high_name = names = flags.ends(pattern)
        for name, value in zip(names, default, strict=True) if default else ():
            self._default(name, value)
        low, high = self[low_name], self[high_name]
        if low > high:
            given = self._given(name for name in names if name not in self._adopted)
            # A bound that was asked for is never passed because of one that was not.
            ordered = 2 * tuple(given.values()) if len(given) == 1 else (high, low)
            log.warning(
                "--%s=%g is above --%s=%g; using %g..%g.", low_name, low, high_name, high, *ordered
            )
            self.values.update(zip(names, ordered, strict=True))
        return self[low_name], self[high_name]

    def _replace(self, names: Iterable[str], replaced: Collection[str], remedy: str) -> bool:
        """Whether any of the flags `names` is given. If so, the `replaced` ones must not be."""
        chosen = self._given(names)
        if chosen and (clashing := self._given(replaced)):
            raise InputError(f"--{min(chosen)} cannot be used with --{min(clashing)}: {remedy}")
        if chosen:
            self.values.update(dict.fromkeys(replaced))
        return bool(chosen)

    def _resolve_mix(self) -> MixSettings:
        declared = mixing.declared()
        fields: dict[str, Any] = {"plugin_settings": {}}
        gains = [name for pattern in FIRST_GENERATION for name in flags.ends(pattern)]
        levels = flags.of_mixing("snr_db", "audio_dbfs", "audio_gain_db", *PEAK_LIMITS)
        remedy = "generation 1's gains measure no level or SNR. Keep one kind of flag."
        if self._replace(gains, levels, remedy):
            # Generation 1 multiplied amplitudes by 10^(v/10), so its values count double.
            audio, noise = map(self._range, FIRST_GENERATION, _FIRST_GENERATION_DEFAULTS)
            fields["audio_gain_db"] = (2 * audio[0], 2 * audio[1])
            fields["noise_gain_db"] = (2 * noise[0], 2 * noise[1])
            fields |= dict.fromkeys(PEAK_LIMITS, math.inf)
        elif self._replace(
            flags.of_mixing("audio_gain_db"),
            flags.of_mixing("audio_dbfs"),
            "both set the level. Keep one.",
        ):
            self._range(declared["audio_gain_db"].flag, (0.0, 0.0))
        for name, about in declared.items():
            if about.flag and self[about.flag.format("min")] is not None:
                is_ours = about.effect in ("", *effects.BUILT_IN)
                value = self._range(about.flag) if about.setting.is_range else self[about.flag]
                (fields if is_ours else fields["plugin_settings"])[name] = value
        return MixSettings(**fields)

    def _resolve_batches(self) -> BatchSettings:
        if self["xla"] and not self["crop_seconds"]:
            raise InputError(
                "--xla would compile every length anew with --crop_seconds=0. Drop one."
            )
        given = self._given(self.names("Batches"))
        batches = BatchSettings(
            batch_size=given.get("train_batch_size"),
            stratify_by=given.get("stratify_by"),
            n_quantiles=given.get("n_quantiles"),
            crop_seconds=self["crop_seconds"],
            seed=self["random_seed"],
            schedule=self._resolve_schedule(),
        )
        strata.check_request(batches)
        return batches

    def _resolve_schedule(self) -> BatchSchedule:
        bounds = ("curriculum_min_snr_db", "curriculum_max_snr_db")
        starts = self._given(["curriculum_shares", *bounds])
        if starts and not self["curriculum_epochs"]:
            raise InputError(f"--{min(starts)} needs --curriculum_epochs. Say how long it lasts.")
        if self["curriculum_epochs"] and not starts:
            raise InputError(
                "--curriculum_epochs changes nothing alone. Add --curriculum_shares or "
                f"--{bounds[0]}."
            )
        snr_db = None
        if self._given(bounds):
            snr_db = low, high = tuple(map(starts.get, bounds, self.mix.snr_db))
            if self.mix.noise_gain_db:
                raise InputError("Generation 1's gains set no SNR. Drop the curriculum's, or them.")
            if low > high:
                raise InputError(
                    f"--{bounds[0]}={low:g} is above --{bounds[1]}={high:g}. Give both, in order."
                )
        return BatchSchedule(
            shares=self._shares("quantile_shares"),
            first_shares=self._shares("curriculum_shares"),
            first_snr_db=snr_db,
            epochs=self["curriculum_epochs"] or 0,
        )

    def _shares(self, name: str) -> tuple[float, ...]:
        if (text := self[name]) is None or text.lower() == "equal":
            return (1.0,) if text else ()
        try:
            shares = tuple(float(word) for word in re.findall(r"[^\s,;:]+", text))
        except ValueError:
            shares = ()
        if len(shares) < 2 or not (min(shares) >= 0 and 0 < sum(shares) < math.inf):
            raise InputError(
                f"--{name}={text}: give each group a number of 0 or more, as 4,2,1,1, or equal."
            )
        return shares

    @property
    def load(self) -> LoadSettings:
        return LoadSettings(
            speech_cache=self[TALKER + "cache"],
            noise_cache=self[NOISE + "cache"],
            decoder=self["audio_decoder"],
            skip_bad_files=self["skip_bad_files"],
            rate_hz=self.rate_hz,
        )

    @functools.cached_property
    def rate_hz(self) -> int:
        """The rate of the mixes: the flag's, or else that of the model that is read or tuned."""
        asked = self["model_rate_hz"] if "model_rate_hz" in self.given else None
        if self._is_trained:
            own = folders.rate_hz(checkpoints.CheckpointFolder(self["checkpoint_dir"]), asked)
            if asked and asked != own:
                log.warning(
                    "The model works at %d Hz. As --model_rate_hz asks, audio is mixed and scored "
                    "at %d Hz, and is resampled for the model.",
                    own,
                    asked,
                )
            return asked or own
        if not asked and (source := self._source()) and source.spec_path.exists():
            return source.stored_spec().rate_hz
        return asked or DEFAULT_RATE_HZ

    @property
    def enhancing(self) -> dict[str, Any]:
        """The arguments of `Enhancer.enhance`."""
        return {name: self[name] for name in flags.OF_ENHANCING}

    def metrics(self, has_reference: bool = True) -> list[Metric]:
        text = self["metrics"] or ""
        return metrics.named(text, f"--metrics={text}", has_reference)

    def sources(self, *splits: str) -> dict[str, Sources]:
        return {
            split: Sources(
                speech=self[f"{split}_files"] or (),
                noise=self[f"{NOISE}{split}_dirs_or_files"] or (),
                talkers=self[f"{TALKER}{split}_dirs_or_files"] or (),
                impulse_responses=self[f"audio_aug_reverb_{split}_dirs_or_files"] or (),
                noisy=self[f"{split}_noisy_dir"] or (),
                limit=self[f"limit_{split}"],
            )
            for split in splits
        }

    def section(self, kind: type[Settings]) -> Settings:
        """Fills a settings class whose fields are named as flags."""
        return kind(**{f.name: self[f.name] for f in dataclasses.fields(kind)})  # type: ignore[arg-type]

    def training(self) -> TrainingSettings:
        spec = self.resolve_model()
        return TrainingSettings(
            sources=self.sources(*SPLITS),
            load=self.load,
            mix=self.mix,
            batches=self.batches,
            evaluation_seed=self["evaluation_seed"],
            spec=spec,
            optimizer=self.section(OptimizerSettings),
            devices=self.section(DeviceSettings),
            run=self.section(RunSettings),
        )

    def _source(self) -> checkpoints.CheckpointFolder | None:
        """The folder that decides which model is fine-tuned."""
        if not self["load_checkpoint_dir"] or self["load_train"] == "init":
            return None
        # A run that has begun no longer needs the folder that it began from.
        own = checkpoints.CheckpointFolder(self["checkpoint_dir"])
        return own if own.states() else checkpoints.CheckpointFolder(self["load_checkpoint_dir"])

    def resolve_model(self) -> models.ModelSpec:
        """The model to train, with its own optimiser defaults. Fine-tuning takes the source's."""
        if source := self._source():
            spec = source.read_spec()
            if source.path != self["checkpoint_dir"]:  # A run keeps the rate that it began at.
                spec = spec.at(self.rate_hz)
            found = {"model": spec.name, "model_size": spec.size, "model_rate_hz": spec.rate_hz}
            for name, asked in self._given(found).items():
                if asked != found[name]:
                    raise InputError(
                        f"{source.name}: holds {' '.join(map(_line, found, found.values()))}, not "
                        f"--{name}={asked}. Leave that flag out to take the model from this folder."
                    )
        else:
            spec = models.spec(self["model"], self["model_size"], self.rate_hz)
            own = checkpoints.CheckpointFolder(self["checkpoint_dir"])
            if own.states() and own.spec_path.exists():  # A size may have changed since it began.
                begun = own.read_spec()
                if dataclasses.replace(begun, settings=spec.settings) == spec:
                    spec = begun.updated(models.recipe(spec.name).default_options)
        self.values |= {"model": spec.name, "model_size": spec.size, "model_rate_hz": spec.rate_hz}
        options = self.names("Model", "Sampler")[3:]  # After those three.
        spec, recipe = spec.updated(self._given(options)), models.recipe(spec.name)
        for name in options:
            self.values[name] = spec.settings[name] if name in recipe.default_options else None
        defaults = {**recipe.optimizer, **recipe.optimizer_by_size.get(spec.size, {})}
        if source:  # The U-Nets' own rate is lower still.
            usual = defaults.get("learning_rate", OptimizerSettings.learning_rate)
            defaults["learning_rate"] = min(usual, FINE_TUNING_RATE)
        for name in defaults.keys() - self._inherited.keys():
            self._default(name, defaults[name])
        return spec

    def trained_model(self) -> tuple[checkpoints.CheckpointFolder, models.ModelSpec]:
        """The folder to evaluate or enhance with, and its model with the sampler flags applied."""
        folder = checkpoints.CheckpointFolder(self["checkpoint_dir"])
        return folder, folder.read_spec().updated(self._given(self.names("Sampler")))

    def with_values(self, values: dict[str, Any]) -> "Config":
        """A copy whose flagfile has these values, or lacks the flags whose value is None."""
        other = copy.copy(self)
        other.values, other.given = self.values | values, self.given | set(values)
        return other

    def record_batches(self, batch_size: int, groups: strata.Strata) -> None:
        """Notes what the data made of the batch flags."""
        self.values["train_batch_size"] = batch_size
        self.values["stratify_by"] = groups.name
        if not (groups.categories or groups.of_mixes):
            self.values["n_quantiles"] = groups.n_groups

    def by_flag(self, *groups: str) -> dict[str, Any]:
        return {f"--{name}": self[name] for name in self.names(*groups)}

    def defaults_by_flag(self) -> dict[str, Any]:
        return {f"--{name}": flag.default for name, flag in self._table.items()}

    def as_flagfile(self, *groups: str) -> str:
        sections = []
        for group in groups:
            # Folders inside the run's own must move with it.
            names = [n for n in self.names(group) if n in self.given or n not in _FOLLOWING_FOLDERS]
            lines = [_line(name, self[name]) for name in names if self[name] is not None]
            sections += ["\n".join([f"# {group}", *lines, ""])] if lines else []
        return "\n".join(sections)


def _shipped_effects() -> Given:
    return arguments.read([f"--flagfile={checkpoints.SHIPPED_EFFECTS}"]).given


def _is_shipped(value: Any) -> bool:
    return value in checkpoints.SHIPPED_FOLDERS.values()


def _line(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no{name}"
    text = checkpoints.CheckpointFolder(value).name if _is_shipped(value) else str(value)
    is_plain = not any(mark in text for mark in ("\\", " --", " #", "$")) and text == text.strip()
    return f"--{name}={text if is_plain else shlex.quote(text)}"


def _expanded(flag: flags.Flag, value: Any) -> Any:
    if flag.name.endswith("checkpoint_dir"):
        return folders.of_model(value)
    if flag.kind == "paths":
        return ",".join(map(str, listing.split_paths(value)))
    return listing.absolute(value) if flag.kind == "path" else value
