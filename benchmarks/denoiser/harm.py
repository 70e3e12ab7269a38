"""Speech that denoisers are apt to remove, and how much of it each keeps.

  python -m benchmarks.denoiser.harm SPEECH.csv --peers DeepFilterNet3

Praat makes the cases, by other methods than the mixer's effects that the shipped model learns from.
"""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import parselmouth
from numpy.random import Generator
from parselmouth.praat import call
from scipy import signal

from benchmarks.denoiser import peers
from se_tf import audio
from se_tf.cli import command
from se_tf.corpus import listing
from se_tf.util.rates import DEFAULT_RATE_HZ as RATE

CROWD = Path(__file__).parents[2] / "data/pair.wav"


@dataclasses.dataclass(frozen=True)
class Case:
    speech: np.ndarray
    judged: slice = dataclasses.field(default_factory=lambda: slice(None))
    noise: np.ndarray | float = 0.0

    def kept_db(self, enhance: peers.Denoiser) -> float:
        """The gain of the speech in the output; what is left of the noise does not count."""
        output = enhance((self.speech + self.noise).astype(np.float32), RATE)[self.judged]
        speech = self.speech[self.judged]
        return float(20 * np.log10(max(output @ speech / (speech @ speech), 1e-3)))


def from_first_sound(x: np.ndarray, under_db: float = 25) -> np.ndarray:
    power = np.square(x[: len(x) // 80 * 80]).reshape(-1, 80).mean(axis=1)
    return x[80 * np.argmax(power > power.max() * 10 ** (-under_db / 10)) :]


def crowd(length: int, speech: np.ndarray, snr_db: float) -> np.ndarray:
    noise = np.resize(audio.read_channels(CROWD)[0][:, 1], length)
    return noise * speech.std() / noise.std() * 10 ** (-snr_db / 20)


def without_rumble(x: np.ndarray) -> np.ndarray:
    """It is no part of the speech. PSOLA makes some too: an offset that follows the syllables."""
    return signal.sosfilt(signal.butter(2, 50, "high", fs=RATE, output="sos"), x - x.mean())


def resynthesised(
    x: np.ndarray, hz: Callable[[float], float] | None, stretch: Sequence = ()
) -> np.ndarray:
    """By PSOLA, with the pitch at each second, and (second, factor) on the duration."""
    sound = parselmouth.Sound(x, RATE)
    manipulation = call(sound, "To Manipulation", 0.01, 70, 500)
    if hz:
        tier = call("Create PitchTier", "pitch", 0, sound.duration)
        for second in np.arange(0, sound.duration, 0.01):
            call(tier, "Add point", second, hz(second))
        call([manipulation, tier], "Replace pitch tier")
    if stretch:
        tier = call("Create DurationTier", "duration", 0, sound.duration)
        for point in stretch:
            call(tier, "Add point", *point)
        call([manipulation, tier], "Replace duration tier")
    return without_rumble(call(manipulation, "Get resynthesis (overlap-add)").values[0])


def with_median_pitch(x: np.ndarray, hz: float) -> np.ndarray:
    return call(parselmouth.Sound(x, RATE), "Change gender", 70, 500, 1, hz, 1, 1).values[0]


def with_a_held_vowel(x: np.ndarray, seconds: float) -> np.ndarray:
    """Ends with the strongest vowel, of which 40 ms are drawn out."""
    pitch = parselmouth.Sound(x, RATE).to_pitch(0.01, 70, 500)
    is_voiced = np.convolve(pitch.selected_array["frequency"] > 0, np.ones(9), "same") == 9
    power = [np.square(x[int(t * RATE) - 240 :][:480]).sum() for t in pitch.xs()]
    middle, factor = pitch.xs()[np.argmax(power * is_voiced)], seconds / 0.04
    stretch = [
        (middle + at, by) for at, by in ((-0.021, 1), (-0.02, factor), (0.02, factor), (0.021, 1))
    ]
    # Praat's output is at most three times as long as its input.
    padded = np.pad(x, (0, round(seconds * RATE)))
    return resynthesised(padded, None, stretch)[: round((middle + seconds - 0.05) * RATE)]


def whispered(rng: Generator, x: np.ndarray) -> np.ndarray:
    shape = call(parselmouth.Sound(x, RATE), "To LPC (burg)", 18, 0.025, 0.005, 50)
    breath = parselmouth.Sound(rng.standard_normal(len(x)), RATE)
    output = call([shape, breath], "Filter", "yes").values[0]
    return output * 0.3 * x.std() / output.std()


def quiet_after_loud(rng: Generator, x: np.ndarray, other: np.ndarray) -> Case:
    first = from_first_sound(other)[: 2 * RATE]
    second = from_first_sound(x) * other.std() / x.std() * 10 ** (-rng.uniform(20, 30) / 20)
    return Case(np.concatenate([first, second]), slice(len(first), len(first) + RATE // 2))


def high_voice(rng: Generator, x: np.ndarray, _: np.ndarray) -> Case:
    return Case(without_rumble(with_median_pitch(x, rng.uniform(400, 600))))


def high_voice_over_rumble(rng: Generator, x: np.ndarray, _: np.ndarray) -> Case:
    """PSOLA's offset stays in the input, and it does not count whether it is kept."""
    raised = with_median_pitch(x, rng.uniform(400, 600))
    low = signal.sosfiltfilt(signal.butter(4, 100, fs=RATE, output="sos"), raised)
    return Case(raised - low, noise=low)


def highest_voice(rng: Generator, x: np.ndarray, _: np.ndarray) -> Case:
    return Case(without_rumble(with_median_pitch(x, rng.uniform(700, 1000))))


def held_vowel(rng: Generator, x: np.ndarray, _: np.ndarray) -> Case:
    return Case(with_a_held_vowel(x, rng.uniform(4, 8)), slice(-RATE, None))


def opening_sound(rng: Generator, x: np.ndarray, _: np.ndarray) -> Case:
    """The utterance's own first 60 ms, which are often a soft hiss or burst."""
    speech = np.pad(from_first_sound(x), (lead := round(rng.uniform(2, 4) * RATE), 0))
    noise = crowd(len(speech), x, 25)
    noise += 0.3 * noise.std() * rng.standard_normal(len(noise))  # The crowd has no top of its own.
    return Case(speech, slice(lead, lead + 960), noise)


def opening_consonant(rng: Generator, x: np.ndarray, _: np.ndarray) -> Case:
    """A tightly cut recording, which starts at any audible stretch of 80 ms that has no pitch."""
    pitch = parselmouth.Sound(x, RATE).to_pitch(0.01, 70, 500)
    starts = np.round(pitch.xs() * RATE).astype(int) - 80
    power = np.array([np.square(np.diff(x[start:][:160])).mean() for start in starts])
    is_consonant = (pitch.selected_array["frequency"] == 0) & (power > np.median(power) / 10)
    runs = np.convolve(is_consonant, np.ones(8), "valid")
    start = starts[rng.choice(np.flatnonzero(runs == runs.max()))]
    faded = x[start:] * np.minimum(np.arange(len(x) - start) / 320, 1)
    speech = np.pad(faded, (lead := round(rng.uniform(0, 0.2) * RATE), 0))
    return Case(speech, slice(lead, lead + 1280), 1e-3 * x.std() * rng.standard_normal(len(speech)))


def whisper(rng: Generator, x: np.ndarray, _: np.ndarray) -> Case:
    return Case(whispered(rng, x))


def shout(rng: Generator, x: np.ndarray, _: np.ndarray) -> Case:
    raised = without_rumble(with_median_pitch(x, rng.uniform(280, 400)))
    pressed = signal.lfilter([1, -0.8], 1, raised)
    return Case(0.5 * np.tanh(pressed / (3 * pressed.std())))


def song(rng: Generator, x: np.ndarray, _: np.ndarray) -> Case:
    notes = rng.uniform(150, 330) * 2 ** (rng.choice([0, 2, 4, 5, 7, 9, 12], 200) / 12)

    def hz(second: float) -> float:
        return notes[int(second * 5)] * (1 + 0.02 * np.sin(2 * np.pi * 15 * second))

    return Case(resynthesised(x[: 3 * RATE], hz, [(0, 2.8)]))


def laughter(rng: Generator, x: np.ndarray, _: np.ndarray) -> Case:
    """Breathy bursts of one vowel, about five a second, which fall in pitch and level."""
    vowel, top_hz = with_a_held_vowel(x, 2.5)[-2 * RATE :], rng.uniform(280, 450)
    voiced = resynthesised(vowel, lambda t: top_hz * (1 - 0.15 * t) * (1.1 - 0.2 * (5 * t % 1)))
    seconds = np.arange(len(vowel)) / RATE
    bursts = np.maximum(np.sin(2 * np.pi * 5 * seconds), 0)
    return Case((voiced * bursts + 0.5 * whispered(rng, vowel)) * (1 - 0.35 * seconds))


def after_a_mute(rng: Generator, x: np.ndarray, other: np.ndarray) -> Case:
    before, gap = other[: 2 * RATE] * x.std() / other.std(), round(rng.uniform(0.5, 5) * RATE)
    speech = np.concatenate([before, np.zeros(gap), from_first_sound(x)])
    noise, back = crowd(len(speech), x, 15), len(before) + gap
    noise[len(before) : back] = 0
    return Case(speech, slice(back, back + RATE // 2), noise)


def machine(rng: Generator, x: np.ndarray, _: np.ndarray) -> Case:
    """No speech: the buzz of the mains or of an engine, which should go."""
    hz = rng.choice([50, 60, rng.uniform(25, 110), rng.uniform(25, 110)])
    wave = signal.sawtooth(2 * np.pi * hz * np.arange(40 * RATE) / (8 * RATE), rng.uniform(0.8, 1))
    buzz = signal.resample_poly(wave, 1, 8) + 0.01 * rng.standard_normal(5 * RATE)
    return Case(buzz * x.std() / buzz.std(), slice(-3 * RATE, None))


KINDS = {
    "a talker 20 to 30 dB under the one before: the first 0.5 s": quiet_after_loud,
    "a pitch of 400 to 600 Hz": high_voice,
    "the same, over a rumble that follows its syllables": high_voice_over_rumble,
    "a pitch of 700 to 1,000 Hz": highest_voice,
    "a vowel held for 4 to 8 s: its last second": held_vowel,
    "the first 60 ms of speech after seconds of a crowd, at 25 dB": opening_sound,
    "an unvoiced consonant with which a recording starts": opening_consonant,
    "a whisper": whisper,
    "a shout": shout,
    "singing": song,
    "laughter": laughter,
    "the first 0.5 s after a digital mute, in a crowd at 15 dB": after_a_mute,
    "hum and engines, which should go": machine,
}


def cases(kind: Callable[..., Case], voices: Sequence[np.ndarray], seed: int = 0) -> Iterator[Case]:
    rng = np.random.default_rng(seed)
    parselmouth.praat.run(f"random_initializeWithSeedUnsafelyButPredictably ({seed})")
    voices = [without_rumble(x) for x in voices]
    for number, x in enumerate(voices):
        yield kind(rng, x, voices[number - len(voices) // 2])


def main() -> None:
    parser = command.ScriptParser(__doc__)
    parser.add_argument("speech", type=Path, help="a CSV or folder of clean utterances")
    parser.add_argument("--count", type=int, default=24, help="of utterances")
    peers.add_arguments(parser)
    given = parser.parse_args()
    entries, systems = listing.list_audio([given.speech]), peers.chosen(given)
    voices = [audio.read_mono(e.path) for e in entries[:: max(len(entries) // given.count, 1)]]
    print(f"| dB kept: median (worst) | {' | '.join(systems)} |\n{'|---' * (len(systems) + 1)}|")
    for title, kind in KINDS.items():
        made, worst = list(cases(kind, voices[: given.count])), max if kind is machine else min
        kept = ([case.kept_db(enhance) for case in made] for enhance in systems.values())
        cells = (f"{np.median(own):.1f} ({worst(own):.1f})" for own in kept)
        print("|", title, "|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    command.guarded(main)
