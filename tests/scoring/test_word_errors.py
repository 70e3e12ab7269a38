import json

import numpy as np
import pytest

import se_tf
from se_tf import audio
from se_tf.scoring import recognition
from tests import helpers
from tests.helpers import read_csv, run_here, write

pytestmark = pytest.mark.torch

SPOKEN = [row for row in read_csv(helpers.DATA / "train.csv") if "librivox" in row["wav_filename"]]
SPEECH = audio.read_mono(helpers.DATA / SPOKEN[0]["wav_filename"])

PLUGIN = """
import se_tf

TEXTS = {1: "", 2: "One.", 3: "a b c d e f g h x", 4: "A, b c d e f g h I"}
se_tf.register_recognizer("my_ears", lambda x, rate_hz: TEXTS[round(10 * abs(x).max())])
"""


@pytest.mark.parametrize(
    ("language", "text", "words"),
    [
        ("en", "Mr. O’Neil won't pay TWENTY-one!", "mister 0 neil will not pay 21"),
        ("de", "Größe, geht’s?  Ja – gut.", "grösse gehts ja gut"),
        ("hi", "नमस्ते, दुनिया।", "नमस्ते दुनिया"),
        ("zh", "你好，世界。", "你 好 世 界"),
    ],
)
def test_text_is_normalised(language, text, words):
    assert recognition.words_of(text, language) == words.split()


def test_errors_are_pooled_over_words(tmp_path, capsys, forget_plugins):
    (tmp_path / "ears.py").write_text(PLUGIN)
    rows = []
    for name, transcript, noisy, enhanced in (
        ("a", "one", 0.1, 0.2),
        ("b", "a b c d e f g h i", 0.3, 0.4),
        ("c", "", 0.1, 0.1),
    ):
        for side, peak in ("noisy", noisy), ("enhanced", enhanced), ("same", noisy):
            write(tmp_path / f"{side}/{name}.wav", peak * np.sin(np.arange(8000)))
        rows.append({"wav_filename": f"noisy/{name}.wav", "transcript": transcript})
    flags = ["--metrics=wer", "--recognizer=my_ears", f"--plugins={tmp_path}/ears.py"]
    flags += [f"--noisy_dir={helpers.write_csv(tmp_path / 'noisy.csv', rows)}"]
    for side in "enhanced", "same":
        folders = f"--enhanced_dir={tmp_path / side}", f"--report_dir={tmp_path}/of_{side}"
        assert "2 of 3" in run_here(capsys, "evaluate", *flags, *folders).check().out
    summary = json.loads((tmp_path / "of_enhanced/summary.json").read_text())
    means = summary["sets"]["no_reference"]["overall"]["wer"]
    assert [means[side] for side in ("noisy", "enhanced", "delta")] == pytest.approx([20, 0, -20])
    assert "no transcript" in read_csv(tmp_path / "of_same/scores.csv")[2]["missing_reason"]
    reports = tmp_path / "of_same", tmp_path / "of_enhanced", f"--output_dir={tmp_path}"
    run_here(capsys, "cli.commands.compare", *reports).check()
    (row,) = read_csv(tmp_path / "differences.csv")
    assert (float(row["difference"]), row["better"]) == (pytest.approx(-20, abs=1e-4), "2")
    folder = f"--noisy_dir={tmp_path}/noisy", f"--report_dir={tmp_path}/r"
    assert (
        "none of the files has a transcript"
        in run_here(capsys, "evaluate", *flags, *folder).refusal()
    )


def test_whisper_hears_the_mixes_of_a_csv(tmp_path):
    rows = [row | {"wav_filename": helpers.DATA / row["wav_filename"]} for row in SPOKEN[:3]]
    flags = [f"--test_files={helpers.write_csv(tmp_path / 'test.csv', rows)}"]
    flags += [f"{helpers.NOISE}test_dirs_or_files={helpers.DATA}/noise/test"]
    flags += [f"{helpers.NOISE}{end}_snr_db=-8" for end in ("min", "max")]
    flags += ["--checkpoint_dir=shipped", f"--report_dir={tmp_path}", "--metrics=si_sdr,wer"]
    result = helpers.run("-m", "se_tf.evaluate", *flags, "--recognizer=openai/whisper-tiny").check()
    means = json.loads((tmp_path / "summary.json").read_text())["sets"]["test"]["overall"]["wer"]
    assert means["clean"] < 25 and means["noisy"] > means["clean"] + 10
    assert "WER is in percent, from openai/whisper-tiny" in result.out
    assert "Heard: " in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("name", ["openai/whisper-tiny", "facebook/wav2vec2-base-960h"])
def test_speech_after_the_first_30_seconds_is_heard(name):
    rows = SPOKEN * 3
    parts = [audio.read_mono(helpers.DATA / row["wav_filename"]) for row in rows]
    count = np.searchsorted(np.cumsum(list(map(len, parts))), 45 * 16000) + 1
    text, speech = " ".join(r["transcript"] for r in rows[:count]), np.concatenate(parts[:count])
    assert len(speech) > 45 * 16000
    assert (
        se_tf.score(None, speech, 16000, metrics="wer", transcript=text, recognizer=name)["wer"]
        < 30
    )


def test_a_recogniser_that_cannot_be_used_is_refused(tmp_path):
    for options, words in (
        ({"recognizer": str(tmp_path)}, "cannot be loaded"),
        ({"recognizer": "openai/whisper-tiny", "recognizer_language": "xx"}, "does not know it"),
    ):
        with pytest.raises(se_tf.InputError, match=words):
            se_tf.score(None, SPEECH, 16000, metrics="wer", transcript="a", **options)


def test_a_right_transcript_is_never_cut_and_a_loop_is():
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained("openai/whisper-tiny")
    letters = np.random.default_rng(0).choice(list("აბგდევზთიკლმნოპრსტ"), (60, 5))
    words = list(map("".join, letters))

    def hear(samples, _):
        """Each half second holds a word's number, and the window holds 440 tokens."""
        said = " ".join(words[int(n) - 1] for n in dict.fromkeys(samples) if n)
        return tokenizer.decode(tokenizer.encode(said, add_special_tokens=False)[:440])

    for count in 8, 60:
        samples = np.pad(np.arange(1.0, count + 1)[:, None].repeat(4000, 1), ((0, 0), (0, 4000)))
        found = recognition.whole_transcript(hear, tokenizer, samples.ravel(), 16000)
        assert found.split() == words[:count]
    looped = recognition.whole_transcript(lambda *_: " no" * 440, tokenizer, np.ones(64000), 16000)
    assert len(looped.split()) == 60
