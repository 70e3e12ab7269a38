"""Drives examples/web in Chromium, as bin/build-web-page.sh builds it."""

import functools
import http.server
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import soundfile
from selenium.webdriver.support.wait import WebDriverWait

import se_tf
from se_tf import audio
from tests import browser, helpers

pytestmark = pytest.mark.media


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site") / "web"
    script = helpers.ROOT / "bin/build-web-page.sh"
    subprocess.run([script, folder], env=os.environ | {"PYTHON": sys.executable}, check=True)
    return folder


@pytest.fixture
def served(site):
    """The page's address, and the first line of each request that the server gets."""
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.requestline)

    handler = functools.partial(Handler, directory=site)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", requests
        server.shutdown()


def wait(page, condition):
    return WebDriverWait(page, 120, poll_frequency=0.05).until(lambda _: condition())


def status_after(page, action):
    action()
    status = page.find_element("id", "status")
    wait(page, lambda: not status.text.startswith(("Loading", "Cleaning")))
    return status.text


def choose(page, path):
    return status_after(page, lambda: page.find_element("id", "file").send_keys(str(path)))


def test_the_page_gives_pythons_result_and_switches_in_place(served, tmp_path):
    speech, noise = audio.resample(
        audio.read_channels(helpers.DATA / "pair.wav")[0], 16000, 48000
    ).T
    noisy = np.stack([speech + noise, 0.3 * speech + helpers.hiss(0, len(speech), 0.01)], axis=1)
    noisy = 0.5 * noisy[:-77] / np.abs(noisy).max()
    address, requests = served
    with browser.chromium(tmp_path / "saved") as page:
        assert status_after(page, lambda: page.get(address)) == "Ready."
        loaded = list(requests)
        source = helpers.write(tmp_path / "<b>é.take.wav", noisy, 48000)
        assert choose(page, source).startswith("Cleaned <b>é.take.wav.")
        page.find_element("id", "save").click()
        (saved,) = wait(page, lambda: list(tmp_path.glob("saved/*.take_clean.wav")))

        state = "return [player.src == save.href, player.currentTime, player.paused]"
        page.execute_script("player.currentTime = 1.25")
        page.find_element("css selector", "[value=before]").click()
        wait(page, lambda: page.execute_script(state) == [False, 1.25, True])
        page.execute_script("player.playbackRate = 0.1; return player.play()")
        page.find_element("css selector", "[value=after]").click()
        is_after, seconds, is_paused = page.execute_script(state)
        assert is_after and seconds >= 1.25 and not is_paused
        assert page.get_log("browser") == [] and requests == loaded
    output, rate_hz = soundfile.read(saved)
    assert rate_hz == 48000 and np.abs(output - noisy).max() > 0.02
    np.testing.assert_allclose(output, se_tf.Enhancer.load().enhance(noisy, 48000), atol=1e-4)


def test_the_page_names_a_bad_file_and_goes_on(served, tmp_path):
    (tmp_path / "notes.wav").write_text("Not sound.")
    long = helpers.write(tmp_path / "long.flac", np.zeros(31 * 60 * 8000), 8000, "PCM_16")
    crashed = helpers.write(tmp_path / "crashed.wav", helpers.hiss(0, 9000), subtype="PCM_16")
    crashed.write_bytes(crashed.read_bytes() + bytes(range(256)) * 9)
    with browser.chromium(tmp_path) as page:
        status_after(page, lambda: page.get(served[0]))
        assert choose(page, tmp_path / "notes.wav").startswith("notes.wav: this browser finds no")
        assert "not closed properly" in choose(page, crashed)
        assert choose(page, long).startswith("long.flac: it is longer than 30 minutes")
        assert choose(page, helpers.DATA / "pair.wav").startswith("Cleaned")
        duration = wait(page, lambda: page.execute_script("return player.duration"))
    assert duration == pytest.approx(soundfile.info(helpers.DATA / "pair.wav").duration, abs=1e-3)


def test_a_job_is_stopped_or_replaced_and_no_result_is_lost(served, tmp_path):
    long = helpers.write(tmp_path / "long.wav", helpers.hiss(0, 600 * 8000), 8000, "PCM_16")
    (tmp_path / "notes.wav").write_text("Not sound.")
    with browser.chromium(tmp_path) as page:

        def start_long():
            page.find_element("id", "file").send_keys(str(long))
            wait(page, lambda: page.execute_script("return progress.value") > 0)

        def seconds():
            return wait(page, lambda: page.execute_script("return player.duration"))

        browser.as_a_phone(page)
        status_after(page, lambda: page.get(served[0]))
        assert page.find_element("id", "file").rect["height"] >= 44
        for length in 1, 2:  # The same path, with other content.
            start_long()
            take = helpers.write(tmp_path / "take.wav", helpers.hiss(1, length * 16000))
            assert choose(page, take).startswith("Cleaned take.wav") and seconds() == length
        helpers.write(take, helpers.hiss(1, 3 * 16000))
        assert choose(page, take).startswith("Cleaned take.wav") and seconds() == 3
        start_long()
        assert status_after(page, page.find_element("id", "stop").click) == "Stopped."
        assert "finds no sound" in choose(page, tmp_path / "notes.wav")
        page.find_element("id", "save").click()
        (saved,) = wait(page, lambda: list(tmp_path.glob("take_clean.wav")))
        assert soundfile.info(saved).duration == 3

        drop = """const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([Uint8Array.from(arguments[0])], "dropped.wav"));
            const event = new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true});
            return document.body.dispatchEvent(event);"""
        assert page.execute_script(drop, list(take.read_bytes())) is False
        assert status_after(page, lambda: None).startswith("Cleaned dropped.wav")


def test_one_nan_and_an_unstated_length(served, tmp_path):
    speech = audio.read_mono(helpers.DATA / "pair.wav", 48000)
    soundfile.write(tmp_path / "nan.wav", np.insert(speech, 999, np.nan), 48000, "FLOAT")
    silence = "ffmpeg -v error -f lavfi -i anullsrc=r=8000:cl=mono -t 1860 -c:a libopus -f webm"
    command = [*silence.split(), "-compression_level", "0", "-frame_duration", "60", "-"]
    (tmp_path / "call.webm").write_bytes(subprocess.check_output(command))
    with browser.chromium(tmp_path) as page:
        status_after(page, lambda: page.get(served[0]))
        assert "longer than 30 minutes" in choose(page, tmp_path / "call.webm")
        assert "1 damaged sample(s) were silenced" in choose(page, tmp_path / "nan.wav")
        page.find_element("id", "save").click()
        (saved,) = wait(page, lambda: list(tmp_path.glob("nan_clean.wav")))
    expected = se_tf.Enhancer.load().enhance(np.insert(speech, 999, 0), 48000)
    np.testing.assert_allclose(soundfile.read(saved)[0], expected, atol=1e-4)
