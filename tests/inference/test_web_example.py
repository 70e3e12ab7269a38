"""Drives examples/web in Chromium, set up by the commands of docs/export.md."""

import functools
import http.server
import shutil
import subprocess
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
    ignored = shutil.ignore_patterns("model", "node_modules")
    shutil.copytree(helpers.ROOT / "examples/web", folder, ignore=ignored)
    subprocess.run(["npm", "install", "--no-audit", "--ignore-scripts"], cwd=folder, check=True)
    flags = f"--output_dir={folder}/model", "--export_formats=onnx", "--model_rate_hz=48000"
    helpers.run("-m", "se_tf.export", *flags).check()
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
        assert "too short a length" in choose(page, crashed)
        assert choose(page, long).startswith("long.flac: it is longer than 30 minutes")
        assert choose(page, helpers.DATA / "pair.wav").startswith("Cleaned")
        duration = wait(page, lambda: page.execute_script("return player.duration"))
    assert duration == pytest.approx(soundfile.info(helpers.DATA / "pair.wav").duration, abs=1e-3)
