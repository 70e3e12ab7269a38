"""se-tf live, against a PulseAudio server of the test's own, which has null devices only."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time

import numpy as np
import pytest
import scipy.signal

from se_tf import audio
from tests import helpers

pytestmark = pytest.mark.live

RATE = 48000
RAW = "--raw", "--format=float32le", f"--rate={RATE}"
# The left side of the room feeds a microphone, and the right side is a speaker. Recording both
# sides at once gives the delay between them. Like a real microphone, the room takes nothing back.
MODULES = [
    f"module-null-sink sink_name=room channels=2 rate={RATE} format=float32le norewinds=1",
    "module-remap-source source_name=mic master=room.monitor channels=1 remix=no "
    "channel_map=mono master_channel_map=front-left",
    "module-remap-sink sink_name=speaker master=room channels=1 remix=no "
    "channel_map=mono master_channel_map=front-right",
]


def pactl(*words):
    return subprocess.run(["pactl", *words], capture_output=True, text=True).stdout


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture
def server(monkeypatch):
    with tempfile.TemporaryDirectory() as home:  # A socket's path must be short.
        for name in "HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME":
            monkeypatch.setenv(name, home)
        monkeypatch.setenv("PULSE_SERVER", f"unix:{home}/socket")
        for name in "DBUS_SESSION_BUS_ADDRESS", "DBUS_SYSTEM_BUS_ADDRESS":
            monkeypatch.setenv(name, f"unix:path={home}/none")
        listening = f"module-native-protocol-unix socket={home}/socket auth-anonymous=1"
        loads = [f"--load={module}" for module in (*MODULES, listening)]
        command = ["pulseaudio", "-n", "--exit-idle-time=-1", "--use-pid-file=no", *loads]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                until(lambda: "mic" in pactl("list", "short", "sources"))
                pactl("set-default-source", "mic")
                yield
            finally:
                process.terminate()


def start_live(*flags):
    process = helpers.start("-m", "se_tf", "live", *flags)
    said = []
    while "Cleaning into" not in (line := process.stderr.readline()):
        said.append(line)
        assert line, said
    return process


def played_and_recorded(samples, source, channels, folder):
    """Plays into the microphone, and returns what `source` gave meanwhile."""
    (folder / "played").write_bytes(np.stack([samples, 0 * samples], 1).astype("<f4").tobytes())
    with open(folder / "recorded", "wb") as file:
        record = ["parec", *RAW, f"--channels={channels}", f"--device={source}"]
        with subprocess.Popen([*record, "--latency-msec=100"], stdout=file) as recorder:
            play = ["pacat", *RAW, "--channels=2", "--device=room", folder / "played"]
            subprocess.run(play, check=True)
            time.sleep(0.7)
            recorder.terminate()
    recorded = np.fromfile(folder / "recorded", "<f4")
    return recorded[: len(recorded) // channels * channels].reshape(-1, channels)


def lag(early, late):
    return scipy.signal.correlate(late, early).argmax() - len(early) + 1


@pytest.fixture(scope="module")
def pair():
    clean = audio.resample(audio.read_channels(helpers.DATA / "pair.wav")[0][:, 0], 16000, RATE)
    clean = 0.05 * clean / clean.std()
    return clean, clean + helpers.hiss(0, len(clean), 0.02)


def test_a_minute_has_no_dropout_while_another_core_is_busy(server, pair, tmp_path):
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            os.sched_setaffinity(busy.pid, [max(os.sched_getaffinity(0))])
            live = start_live("--input_device=mic", "--output_device=speaker")
            heard, output = played_and_recorded(np.tile(pair[1], 15), "room.monitor", 2, tmp_path).T
            live.send_signal(signal.SIGINT)
            result = helpers.finish(live).check()
        finally:
            busy.kill()
    assert re.fullmatch(r"Cleaned 6\d s with 0 dropout\(s\)\.\n", result.out)
    # A dropout that PortAudio did not count would still change the delay.
    pieces = (slice(n * RATE, (n + 3) * RATE) for n in range(2, 58, 3))
    [delay] = {lag(heard[piece], output[piece]) for piece in pieces}
    print(f"From the microphone to the speaker: {1000 * delay / RATE:.0f} ms.")
    assert 0.03 < delay / RATE < 0.25


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_the_virtual_microphone_gives_clean_speech_and_goes_at_the_end(
    server, pair, tmp_path, ending
):
    before, live = pactl("list", "short", "modules"), start_live()
    try:
        assert "Another se-tf live" in helpers.run("-m", "se_tf", "live").refusal()
        output = played_and_recorded(pair[1], "se_tf_microphone", 1, tmp_path)[:, 0]
    finally:
        live.send_signal(ending)
    helpers.finish(live).check()
    assert pactl("list", "short", "modules") == before
    delay = lag(pair[0], output)
    assert 0 < delay < 0.5 * RATE
    output = output[delay:][: len(pair[0])]
    assert helpers.level_db(output - pair[0]) < helpers.level_db(pair[1] - pair[0]) - 5


def test_what_a_killed_run_left_is_replaced(server):
    (killed := start_live()).kill()
    helpers.finish(killed)
    helpers.run("-m", "se_tf", "live", "--live_seconds=1").check()
    assert "se_tf" not in pactl("list", "short", "modules")


def test_devices_are_listed_and_a_wrong_one_is_named(server):
    inputs, outputs = helpers.run("-m", "se_tf", "live", "--list_devices").out.split("For --out")
    assert " mic\n" in inputs and " speaker\n" in outputs
    error = helpers.run("-m", "se_tf", "live", "--input_device=nothing").refusal()
    assert "--list_devices" in error and "se_tf" not in pactl("list", "short", "modules")
