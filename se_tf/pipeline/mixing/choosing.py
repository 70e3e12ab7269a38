"""Which noise or talker goes into a mix, and which window of it."""

import functools

import numpy as np

from se_tf.corpus.stores.store import Recordings
from se_tf.pipeline.draws import Draws
from se_tf.settings import LEVEL_BLOCK_SAMPLES
from se_tf.util.errors import InputError

_SILENCE_RATIO = 1e-6  # A window 60 dB under its file's loudest block is silence, not noise.
_WINDOW_DRAWS = 8


class Pool:
    """Recordings to draw from: evenly by file, by duration, or by folder and then by file."""

    def __init__(self, recordings: Recordings, draw_by: str, purpose: str) -> None:
        self.recordings, self._draw_by, self._purpose = recordings, draw_by, purpose

    @functools.cached_property
    def _weights(self) -> np.ndarray:
        if self._draw_by == "folder":
            folders = [str(entry.path.parent) for entry in self.recordings.entries]
            _, folder, sizes = np.unique(folders, return_inverse=True, return_counts=True)
            return 1 / sizes[folder]
        lengths = self.recordings.lengths.astype(np.float64)
        return lengths if self._draw_by == "duration" else np.ones_like(lengths)

    def files(self, draws: Draws, rows: np.ndarray, slots: int) -> np.ndarray:
        """Returns int64 [positions, slots] for the utterances `rows`."""
        if self._draw_by != "file":
            return _pick(self._weights, draws.unit(f"{self._purpose} file", len(rows), slots))
        files = draws.shuffled(f"{self._purpose} file", len(self.recordings), len(rows) * slots)
        return files.reshape(len(rows), slots)

    def offsets(self, draws: Draws, files: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Where each window of `lengths` [positions, 1] starts. No window is silent.

        A file shorter than its window is looped, and may start anywhere.
        """
        sizes = self.recordings.lengths[files]
        is_looped = sizes < lengths
        choices = np.where(is_looped, sizes, sizes - lengths + 1)
        # If every draw is silent, the window is put over the file's first strong peak.
        offsets = np.clip(self.recordings.onsets[files] - lengths // 2, 0, choices - 1)
        settled = np.zeros(files.shape, bool)
        for attempt in range(_WINDOW_DRAWS):
            drawn = draws.below(f"{self._purpose} offset {attempt}", choices, *files.shape)
            usable = ~settled & (is_looped | self._is_audible(files, drawn, lengths))
            offsets[usable] = drawn[usable]
            settled |= usable
            if settled.all():
                break
        return offsets

    @functools.cached_property
    def _audible_blocks(self) -> tuple[np.ndarray, np.ndarray]:
        """A running count of the blocks that are not silent, and each file's first block."""
        blocks = [facts.block_power for facts in self.recordings.facts]
        audible = [power > _SILENCE_RATIO * power.max() for power in blocks]
        counts = np.cumsum(np.concatenate([[False], *audible]), dtype=np.int32)
        return counts, np.cumsum([0] + [len(power) for power in blocks])

    def _is_audible(
        self, files: np.ndarray, offsets: np.ndarray, lengths: np.ndarray
    ) -> np.ndarray:
        """Whether a block that is not silent lies wholly inside each window."""
        counts, first_blocks = self._audible_blocks
        base, limit = first_blocks[files], first_blocks[files + 1]
        first = np.minimum(base - (-offsets // LEVEL_BLOCK_SAMPLES), limit)
        end = np.minimum(base + (offsets + lengths) // LEVEL_BLOCK_SAMPLES, limit)
        return counts[end] > counts[first]


class TalkerPool(Pool):
    """Never gives an utterance itself, a copy of it, or its speaker as the competing talker."""

    def __init__(self, talkers: Recordings, speech: Recordings, draw_by: str) -> None:
        super().__init__(talkers, draw_by, "talker")
        # A file that one list labels is that speaker's in the other list too.
        speaker_of = {
            facts.checksum: entry.speaker
            for group in (talkers, speech)
            for entry, facts in zip(group.entries, group.facts, strict=True)
            if entry.speaker
        }
        checksums = np.concatenate([talkers.checksums, speech.checksums]).tolist()
        numbers: dict[object, int] = {}
        voices = [numbers.setdefault(speaker_of.get(c, c), len(numbers)) for c in checksums]
        self._talker_voices, self._target_voices = np.split(np.array(voices), [len(talkers)])
        alone = self._target_voices == self._talker_voices[0]
        if np.ptp(self._talker_voices) == 0 and alone.any():
            raise InputError(
                f"{speech.entries[alone.argmax()].place}: every competing talker is this utterance "
                f"or its speaker. Add other speakers to {talkers.entries[0].source}."
            )

    def files(self, draws: Draws, rows: np.ndarray, slots: int) -> np.ndarray:
        files = super().files(draws, rows, slots)
        targets = np.broadcast_to(self._target_voices[rows][:, None], files.shape)
        second_draws = draws.unit("other talker", *files.shape)
        clashes = self._talker_voices[files] == targets
        for voice in np.unique(targets[clashes]):
            redrawn = clashes & (targets == voice)
            others = np.flatnonzero(self._talker_voices != voice)
            files[redrawn] = others[_pick(self._weights[others], second_draws[redrawn])]
        return files


def _pick(weights: np.ndarray, units: np.ndarray) -> np.ndarray:
    edges = np.cumsum(weights)
    return np.searchsorted(edges[:-1], units * edges[-1], side="right")
