"""The utterances of an evaluation: a split's fixed mixes, or a ready-made set of folders."""

import dataclasses
import itertools
import logging
import math
from collections.abc import Callable, Container, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from se_tf import audio
from se_tf.corpus import listing, pairing
from se_tf.corpus.listing import Entry
from se_tf.scoring.utterances import Signal, Utterance
from se_tf.util import rates
from se_tf.util.errors import InputError

log = logging.getLogger(__name__)

Enhance = Callable[[np.ndarray, int], np.ndarray]  # Of samples and their rate.

# Many systems drop the last frame, or pad to a whole one.
_LENGTH_TOLERANCE_SAMPLES = 1024  # At 16 kHz.


def from_mixes(
    examples: Iterable[dict[str, Any]], enhance: Enhance, rate_hz: int
) -> Iterator[Utterance]:
    for example in examples:
        labels, noisy = example["record"], example["noisy"]
        for column in ("quantile", "offset_samples", "filtered"):  # These describe training.
            del labels[column]
        yield Utterance(labels, example["clean"], noisy, enhance(noisy, rate_hz), rate_hz)


@dataclasses.dataclass(frozen=True)
class ReadyMade:
    """Clean files, or else noisy ones, each with the other sides' files of the same name."""

    side: str
    references: list[Entry]
    others: dict[str, list[Entry | None]]

    @classmethod
    def find(cls, clean: str | None, noisy: str, enhanced: str | None, limit: int) -> "ReadyMade":
        first, source = ("clean", clean) if clean else ("noisy", noisy)
        references, others = listing.list_audio(source), {}
        for side, folder in (("noisy", noisy), ("enhanced", enhanced)):
            if folder and side != first:
                found = listing.list_audio(folder)
                matches = pairing.counterparts(references, found)
                if not any(matches):
                    raise InputError(
                        f"--{side}_dir={folder}: no file has the name of a file in {source}, such "
                        f"as {references[0].path.name}. Use the same names in both."
                    )
                if extra := len(found) - len({match.path for match in matches if match}):
                    log.warning(
                        "%s: %d file(s) have no %s file and are not scored.", folder, extra, first
                    )
                others[side] = matches
        return cls(first, references[: limit or None], others)

    def paths(self) -> list[Path]:
        entries = itertools.chain(self.references, *self.others.values())
        return [entry.path for entry in entries if entry]

    def utterances(self, enhance: Enhance | None, rate_hz: int) -> Iterator[Utterance]:
        for number, entry in enumerate(self.references):
            labels: dict[str, Any] = {
                "wav_filename": str(entry.path),
                "speaker": entry.speaker or None,
            }
            files = {self.side: entry} | {side: own[number] for side, own in self.others.items()}
            signals = {side: _read(file, side, rate_hz) for side, file in files.items()}
            if enhance:
                noisy = signals["noisy"]
                signals["enhanced"] = noisy if isinstance(noisy, str) else enhance(noisy, rate_hz)
            if self.side == "clean":
                labels["note"] = _match_lengths(signals, rate_hz)
                labels["snr_db"] = _snr_db(signals["clean"], signals["noisy"])
            yield Utterance(
                labels, signals.get("clean"), signals["noisy"], signals["enhanced"], rate_hz
            )


def _read(entry: Entry | None, side: str, rate_hz: int) -> Signal:
    try:
        return (
            audio.read_mono(entry.path, rate_hz)
            if entry
            else f"there is no {side} file of this name"
        )
    except audio.AudioError as error:
        return str(error)


def _match_lengths(signals: dict[str, Signal], rate_hz: int) -> str | None:
    """Cuts off small differences at the end, and says so. A large one leaves no score."""
    if isinstance(clean := signals["clean"], str):
        return None
    for side, signal in signals.items():
        if not isinstance(signal, str) and abs(len(signal) - len(clean)) > rates.scaled(
            _LENGTH_TOLERANCE_SAMPLES, rate_hz
        ):
            signals[side] = f"the {side} file has {len(signal)} samples and the clean {len(clean)}"
    arrays = {side: signal for side, signal in signals.items() if not isinstance(signal, str)}
    lengths = sorted(map(len, arrays.values()))
    signals.update({side: signal[: lengths[0]] for side, signal in arrays.items()})
    return f"cut by {lengths[-1] - lengths[0]} samples to one length" if np.ptp(lengths) else None


def _snr_db(clean: Signal, noisy: Signal) -> float | None:
    if isinstance(clean, str) or isinstance(noisy, str):
        return None
    speech, noise = (np.square(x, dtype=np.float64).sum() for x in (clean, noisy - clean))
    return 10 * math.log10(speech / noise) if speech and noise else None


def with_examples(
    utterances: Iterable[Utterance], folder: Path, prefix: str, numbers: Container[int]
) -> Iterator[Utterance]:
    """Passes the utterances on, and writes those at `numbers` as WAV files to listen to."""
    for number, utterance in enumerate(utterances):
        for side in ("clean", "noisy", "enhanced") if number in numbers else ():
            if isinstance(signal := getattr(utterance, side), np.ndarray):
                audio.write(folder / f"{prefix}_{number}_{side}.wav", signal, utterance.rate_hz)
        yield utterance
