"""Makes files with ffmpeg, sox and flac, and examines them with ffprobe and ffmpeg."""

import json
import subprocess

import numpy as np
import pytest
from scipy import signal

from se_tf import audio
from tests import helpers
from tests.helpers import run_here, write

RATE = 48000
SOUND = 0.5 * audio.resample(audio.read_mono(helpers.DATA / "pair.wav"), 16000, RATE)[:140001]
PICTURE = "-f lavfi -i testsrc=s=64x48:r=10:d=3"
CHAPTERS = ";FFMETADATA1\n" + "".join(
    f"[CHAPTER]\nTIMEBASE=1/1000\nSTART={n}000\nEND={n + 1}000\ntitle=Part {n}\n" for n in (0, 1)
)


def shell(command):
    command = command.replace("ffmpeg ", "ffmpeg -v error -y ")
    return subprocess.run(command, shell=True, check=True, capture_output=True).stdout


def probe(name):
    return json.loads(shell(f"ffprobe -of json -show_streams -show_format -show_chapters {name}"))


def tags_of(name):
    found = probe(name)
    both = found["streams"][0].get("tags", {}) | found["format"].get("tags", {})
    return {key.lower(): value for key, value in both.items()}


def decoded(name, track=0, channels=1):
    raw = shell(f"ffmpeg -i {name} -map 0:a:{track} -ar {RATE} -f f32le -")
    return np.frombuffer(raw, "<f4").reshape(-1, channels).squeeze()


def lag(x, reference=SOUND):
    return np.argmax(signal.correlate(x, reference)) - len(reference) + 1


def after_the_picture_s(name, track=0, reference=SOUND):
    """When the reference is heard, from the first picture, as a player that keeps time has it."""
    pad = "aresample=48000:async=1:min_hard_comp=0.02:first_pts=0"
    raw = shell(f"ffmpeg -copyts -i {name} -map 0:a:{track} -af {pad} -ac 1 -f f32le -")
    picture = next(s for s in probe(name)["streams"] if s["codec_type"] == "video")
    return lag(np.frombuffer(raw, "<f4"), reference) / RATE - float(picture["start_time"])


@pytest.fixture(name="enhance")
def enhance_fixture(tmp_path, monkeypatch, capsys):
    """In a folder with `s.wav`. It leaves the noise in, so that the sound can be compared."""
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "s.wav", SOUND, RATE, "PCM_16")
    (tmp_path / "chapters.txt").write_text(CHAPTERS)
    return lambda *words: run_here(capsys, "enhance", "--attenuation_limit_db=0", *words)
