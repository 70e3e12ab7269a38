"""Turns parsed flags into settings objects, and back into a flagfile."""

import dataclasses
import logging
import math
import re
import shlex
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, TypeVar

import platformdirs

from se_tf import models, settings
from se_tf.cli import flags
from se_tf.cli.flags import FLAGS, GROUPS, NOISE, RANGES, TALKER
from se_tf.corpus import listing
from se_tf.models import checkpoints
from se_tf.pipeline.sampling import strata
from se_tf.util.errors import InputError

log = logging.getLogger(__name__)

Settings = TypeVar("Settings")

# Generation 1 of the PR multiplied amplitudes by 10^(v/10), so its values count double.
FIRST_GENERATION = {"first_audio_db": (-10.0, 0.0), "first_noise_db": (-50.0, -25.0)}
PEAK_LIMITS = ("limit_audio_peak_dbfs", "limit_noise_peak_dbfs")
_FOLLOWING_FOLDERS = ("summary_dir", "report_dir")


class Config:
    """The flags' values. Making one checks all that can be checked without reading any data.

    `of_trained_model` is for a command that only reads a model. `adopted` names the flags that came
    from its run and not from the user. `prefers_shipped` is as in `trained_folder`.
    """

    def __init__(
        self,
        *,
        of_trained_model: bool = False,
        prefers_shipped: bool = False,
        adopted: Collection[str] = (),
    ) -> None:
        self._adopted = adopted
        names = [name for group in GROUPS.values() for name in group]
        self.values: dict[str, Any] = {name: FLAGS[name].value for name in names}
        self.given = {name for name in names if FLAGS[name].present and self.values[name] != ""}
        for name in names:
            if self.values[name] == "":
                self.values[name] = FLAGS[name].default
            elif name.endswith("checkpoint_dir") and name in self.given:
                self.values[name] = _model_folder(self.values[name])
            elif name in flags.PATHS and name in self.given:
                self.values[name] = listing.absolute(self.values[name])
            elif name in flags.PATH_LISTS and name in self.given:
                self.values[name] = ",".join(map(str, listing.split_paths(self.values[name])))
        self._resolve_folders(trained_folder(prefers_shipped) if of_trained_model else None)
        self.mix = self._resolve_mix()
        self.spec = models.spec(self["model"], self["model_size"] and self["model_size"].lower())
        self.batches = self._resolve_batches()
        self.load = self._resolve_load()

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    def require(self, *names: str) -> None:
        for name in names:
            if not self[name]:
                raise InputError(f"--{name} is missing. {FLAGS[name].help}")

    def _given(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: self[name] for name in names if name in self.given}

    def _default(self, name: str, value: Any) -> None:
        if name not in self.given:
            self.values[name] = value

    def _resolve_folders(self, trained: Path | None) -> None:
        self._default("checkpoint_dir", trained or _default_folder())
        own = self["checkpoint_dir"]
        self._default("summary_dir", own / "summaries")
        self._default("report_dir", None if own == checkpoints.SHIPPED else own / "report")
        self.values["checkpoint_dir"] = trained or own
        if self["load_checkpoint_dir"] == self["checkpoint_dir"]:  # DeepSpeech's way to resume.
            self.values["load_checkpoint_dir"] = None

    def _range(self, field: str, default: tuple[float, float] | None = None) -> Any:
        low_name, high_name = names = RANGES[field]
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

    def _named(self, *fields: str) -> list[str]:
        return [name for field in fields for name in RANGES.get(field) or [flags.MIX_FIELDS[field]]]

    def _replace(self, fields: Iterable[str], replaced: Iterable[str], remedy: str) -> bool:
        """Whether any of `fields` is given. If so, the `replaced` ones must not be."""
        chosen = self._given(self._named(*fields))
        if chosen and (clashing := self._given(self._named(*replaced))):
            raise InputError(f"--{min(chosen)} cannot be used with --{min(clashing)}: {remedy}")
        if chosen:
            self.values.update(dict.fromkeys(self._named(*replaced)))
        return bool(chosen)

    def _resolve_mix(self) -> settings.MixSettings:
        fields = {field: self[name] for field, name in flags.MIX_FIELDS.items()}
        remedy = "generation 1's gains measure no level or SNR. Keep one kind of flag."
        if self._replace(
            FIRST_GENERATION, ("snr_db", "audio_dbfs", "audio_gain_db", *PEAK_LIMITS), remedy
        ):
            audio, noise = (self._range(*item) for item in FIRST_GENERATION.items())
            fields["audio_gain_db"] = (2 * audio[0], 2 * audio[1])
            fields["noise_gain_db"] = (2 * noise[0], 2 * noise[1])
            fields |= dict.fromkeys(PEAK_LIMITS, math.inf)
        elif self._replace(["audio_gain_db"], ["audio_dbfs"], "both set the level. Keep one."):
            fields["audio_gain_db"] = self._range("audio_gain_db", (0.0, 0.0))
        for field in ("snr_db", "audio_dbfs", "n_noises", "talker_snr_db", "n_talkers", "clip_db"):
            if self[RANGES[field][0]] is not None:
                fields[field] = self._range(field)
        return settings.MixSettings(**fields)

    def _resolve_batches(self) -> settings.BatchSettings:
        if self["xla"] and not self["crop_seconds"]:
            raise InputError(
                "--xla would compile every length anew with --crop_seconds=0. Drop one."
            )
        given = self._given(GROUPS["Batches"])
        batches = settings.BatchSettings(
            batch_size=given.get("train_batch_size"),
            stratify_by=given.get("stratify_by"),
            n_quantiles=given.get("n_quantiles"),
            crop_seconds=self["crop_seconds"],
            seed=self["random_seed"],
            schedule=self._resolve_schedule(),
        )
        strata.check_request(batches)
        return batches

    def _resolve_schedule(self) -> settings.Schedule:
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
        return settings.Schedule(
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

    def _resolve_load(self) -> settings.LoadSettings:
        caches = self._given([NOISE + "cache", TALKER + "cache"])
        if caches and self["audio_decoder"] == "tfio":
            raise InputError(f"--audio_decoder=tfio keeps no decoded audio. Drop --{min(caches)}.")
        return settings.LoadSettings(
            speech_cache=self[TALKER + "cache"],
            noise_cache=self[NOISE + "cache"],
            decoder=self["audio_decoder"],
            skip_bad_files=self["skip_bad_files"],
        )

    def sources(self, *splits: str) -> dict[str, settings.Sources]:
        return {
            split: settings.Sources(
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

    def resolve_model(self) -> models.ModelSpec:
        """The model to train, with its own optimiser defaults. Fine-tuning takes the source's."""
        if self["load_checkpoint_dir"] and self["load_train"] != "init":
            # A run that has begun no longer needs the folder that it began from.
            own = checkpoints.CheckpointFolder(self["checkpoint_dir"])
            source = (
                own if own.states() else checkpoints.CheckpointFolder(self["load_checkpoint_dir"])
            )
            found = source.read_spec()
            asked = {"model": found.name, "model_size": found.size} | self._given(
                ["model", "model_size"]
            )
            if tuple(asked.values()) == (found.name, found.size):
                self.spec = found
        self.spec = self.spec.updated(self._given(GROUPS["Model"] + GROUPS["Sampler"]))
        self.values |= {"model": self.spec.name, "model_size": self.spec.size}
        for name in GROUPS["Model"][2:] + GROUPS["Sampler"]:
            self.values[name] = self.spec.settings.get(name)
        recipe = models.recipe(self.spec.name)
        defaults = recipe.optimizer | recipe.optimizer_by_size.get(self.spec.size, {})
        if self["load_checkpoint_dir"] == checkpoints.SHIPPED and self["load_train"] != "init":
            defaults["learning_rate"] = settings.FINE_TUNING_RATE
        for name, value in defaults.items():
            self._default(name, value)
        return self.spec

    def trained_model(self) -> tuple[checkpoints.CheckpointFolder, models.ModelSpec]:
        """The folder to evaluate or enhance with, and its model with the sampler flags applied."""
        folder = checkpoints.CheckpointFolder(self["checkpoint_dir"])
        return folder, folder.read_spec().updated(self._given(GROUPS["Sampler"]))

    def record_batches(self, batch_size: int, groups: strata.Strata) -> None:
        """Notes what the data made of the batch flags."""
        self.values["train_batch_size"] = batch_size
        self.values["stratify_by"] = groups.name
        if not groups.categories:
            self.values["n_quantiles"] = groups.n_groups

    def by_flag(self, *groups: str) -> dict[str, Any]:
        return {f"--{name}": self[name] for group in groups for name in GROUPS[group]}

    def as_flagfile(self, *groups: str) -> str:
        sections = []
        for group in groups:
            # Folders inside the run's own must move with it.
            names = [n for n in GROUPS[group] if n in self.given or n not in _FOLLOWING_FOLDERS]
            lines = [_line(name, self[name]) for name in names if self[name] is not None]
            sections += ["\n".join([f"# {group}", *lines, ""])] if lines else []
        return "\n".join(sections)


def _line(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no{name}"
    text = checkpoints.SHIPPED_NAME if value == checkpoints.SHIPPED else str(value)
    is_plain = not any(mark in text for mark in ("\\", " --", " #", "$")) and text == text.strip()
    return f"--{name}={text if is_plain else shlex.quote(text)}"


def _default_folder() -> Path:
    return platformdirs.user_data_path("se_tf") / "checkpoints"


def _model_folder(text: str) -> Path:
    is_shipped = text.lower() == checkpoints.SHIPPED_NAME
    return checkpoints.SHIPPED if is_shipped else listing.absolute(text)


def trained_folder(prefers_shipped: bool = False) -> Path:
    """The run's folder or, if that holds no model, the one that the run would start from.

    With neither named, it is the default folder for the flags of a run, and the shipped model
    otherwise. Unless that is preferred, a model in the default folder comes before it.
    """
    named = [_model_folder(t) for t in (FLAGS.checkpoint_dir, FLAGS.load_checkpoint_dir) if t]
    if not named:
        named = [] if prefers_shipped and not FLAGS.train_files else [_default_folder()]
        named += [] if FLAGS.train_files else [checkpoints.SHIPPED]
    with_model = (path for path in named if checkpoints.CheckpointFolder(path).spec_path.exists())
    return next(with_model, named[-1])
