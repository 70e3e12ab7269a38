import json
import time

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from se_tf import audio
from se_tf.analysis import listening
from tests import browser, helpers, made_up_study

pytestmark = pytest.mark.studies


@pytest.fixture
def page(tmp_path):
    with browser.chromium(tmp_path / "ratings") as session:
        yield session
        assert session.get_log("browser") == []


def wait(page, condition):
    return WebDriverWait(page, 30, poll_frequency=0.05).until(lambda _: condition())


def rate_trial(page, key, listener):
    """Rates each version by the audio that plays. Returns the trial and its order of labels."""
    content, order = page.execute_script("return content"), []
    for row in page.find_elements("css selector", "#versions .version"):
        slider = row.find_element("tag name", "input")
        assert not slider.is_enabled() and not page.find_element("id", "next").is_enabled()
        row.find_element("tag name", "button").click()
        wait(page, slider.is_enabled)
        url, seconds = page.execute_script("return [playing.audio.src, playing.audio.duration]")
        assert seconds == pytest.approx(0.5)
        ((trial, label),) = (
            (number, key[number].versions[name])
            for number, shown in enumerate(content["trials"])
            for name, own in shown["versions"].items()
            if own == url
        )
        assert (url == content["trials"][trial]["reference"]) == (label == listening.REFERENCE)
        tens, ones = divmod(made_up_study.rating(label, listener), 10)
        slider.send_keys(Keys.PAGE_UP * tens + Keys.RIGHT * ones)
        order.append(label)
    page.find_element("id", "next").click()
    return trial, tuple(order)


def go_on_as(page, text):
    buttons = page.find_elements("css selector", "#sittings button")
    next(button for button in buttons if button.text == f"Go on as {text}").click()


@pytest.fixture
def test_page(tmp_path, capsys):
    """The address of a listening test, and its key."""
    study = made_up_study.make(tmp_path / "study", {"better": 0.5}, seeds=(1, 2)).path
    helpers.run_here(capsys, "listen", f"--study_dir={study}").check()
    key = listening.read_key(*(study / "listening/keys").iterdir())
    return (study / "listening/test.html").as_uri(), key


def test_no_tab_or_listener_loses_anothers_ratings(page, test_page):
    address, key = test_page
    page.get(address)
    page.find_element("id", "listener").send_keys("Ann", Keys.ENTER)
    stale = page.current_window_handle
    page.execute_script("onstorage = null")  # As if the browser had put this tab to sleep.
    page.switch_to.new_window("tab")
    page.get(address)
    assert page.find_element("id", "listener").is_displayed()
    go_on_as(page, "Ann (trial 1 of 3)")
    for _ in range(2):
        rate_trial(page, key, 0)
    page.find_element("id", "again").click()
    page.find_element("id", "listener").send_keys("Bo", Keys.ENTER)
    page.switch_to.window(stale)
    page.execute_script("document.querySelector('#versions input').oninput()")
    assert page.find_element("id", "position").text == "Trial 3 of 3"
    stored = page.execute_script("return [...sittings().values()]")
    assert {own["listener"]: len(own["ratings"]) for own in stored} == {"Ann": 10, "Bo": 0}


def test_only_a_move_of_the_playing_slider_changes_a_rating(page, test_page):
    def ratings():
        return page.execute_script("return [...sittings().values()].map((x) => x.ratings)")

    def touch(*points):
        for kind, at in zip(["Start"] + ["Move"] * 9, points, strict=False):
            event = {"type": f"touch{kind}", "touchPoints": [dict(zip("xy", at, strict=True))]}
            page.execute_cdp_cmd("Input.dispatchTouchEvent", event)
        page.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    page.get(test_page[0])
    page.find_element("id", "listener").send_keys("Ann Lee", Keys.ENTER)
    assert page.switch_to.active_element.text == "Trial 1 of 3"
    rate_trial(page, test_page[1], 0)
    assert page.switch_to.active_element.text == "Trial 2 of 3"
    page.find_element("id", "back").click()
    given = ratings()
    page.refresh()
    ActionChains(page).double_click(page.find_element("css selector", "#sittings *")).perform()
    assert not any(x.is_enabled() for x in page.find_elements("css selector", "#versions input"))
    page.refresh()
    page.find_element("id", "listener").send_keys(" ann  LEE", Keys.ENTER)
    assert ratings() == given and page.find_element("id", "name").text == "Ann Lee"

    browser.as_a_phone(page)
    page.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": True})
    page.find_element("css selector", "#versions button").click()
    wait(page, (slider := page.find_element("css selector", "#versions input")).is_enabled)
    value, place = slider.get_property("value"), "return arguments[0].getBoundingClientRect()"
    box = page.execute_script(place, slider)
    touch(*((box["left"] + 12, box["top"] + 8 - 15 * n) for n in range(5)))
    assert ratings() == given and slider.get_property("value") == value
    time.sleep(1)  # The page may still glide.
    box = page.execute_script(place, slider)
    touch(*((box["left"] + 90 - 20 * n, box["top"] + 8) for n in range(5)))
    wait(page, lambda: ratings() != given)
    assert int(slider.get_property("value")) in set(ratings()[0].values()) & set(range(5))


def test_a_phone_shows_every_metric_of_an_evaluation(page, tmp_path, capsys):
    speech = audio.read_mono(helpers.DATA / "pair.wav", 48000)
    for side, level in ("clean", 0), ("noisy", 0.02), ("enhanced", 0.01):
        helpers.write(
            tmp_path / side / "a.wav", speech + helpers.hiss(0, len(speech), level), 48000
        )
    flags = [f"--{side}_dir={tmp_path / side}" for side in ("clean", "noisy", "enhanced")]
    flags += ["--metrics=estoi,pesq,fwssnr,si_sdr,ssnr,lsd", f"--report_dir={tmp_path}/report"]
    helpers.run_here(capsys, "evaluate", *flags).check()
    browser.as_a_phone(page)
    page.get((tmp_path / "report/report.html").as_uri())
    edges = (
        "return [...document.querySelectorAll('td')].map((x) => x.getBoundingClientRect().right)"
    )
    assert 0 < max(page.execute_script(edges)) <= 390
    assert page.execute_script("return document.documentElement.scrollWidth") == 390
    assert "24 kHz" in page.find_element("class name", "hertz").text


def test_a_phone_without_storage_or_a_mouse_can_take_the_test(page, test_page):
    blocked = "Object.defineProperty(window, 'localStorage', {get() { throw new Error(); }})"
    page.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": blocked})
    browser.as_a_phone(page)
    page.get(test_page[0])
    assert "keep it open" in (text := page.find_element("tag name", "body").text)
    assert "go on where you left" not in text
    page.find_element("id", "listener").send_keys("Ann", Keys.ENTER)
    assert "give it 100" in page.find_element("tag name", "body").text
    row = page.find_element("css selector", "#versions .version")
    row.find_element("tag name", "button").send_keys(Keys.ENTER)
    wait(page, (slider := row.find_element("tag name", "input")).is_enabled)
    slider.send_keys(Keys.HOME)
    assert list(page.execute_script("return state.ratings").values()) == [0]
    widths = [band.rect["width"] for band in page.find_elements("css selector", ".scale span")]
    assert widths == pytest.approx([slider.rect["width"] / 5] * 5, abs=1)
    page.execute_script("onbeforeunload = null")


def test_three_listeners_take_the_test(page, tmp_path, capsys):
    study = made_up_study.make(tmp_path / "study", {"better": 0.5}, seeds=(1, 2)).path
    helpers.run_here(capsys, "listen", f"--study_dir={study}").check()
    key, orders = listening.read_key(*(study / "listening/keys").iterdir()), set()
    page.get((study / "listening/test.html").as_uri())
    for listener in range(3):
        page.find_element("id", "listener").send_keys(f"<b>é{listener}", Keys.ENTER)
        heard = [rate_trial(page, key, listener)]
        page.refresh()
        go_on_as(page, f"<b>é{listener} (trial 2 of 3)")
        assert page.find_element("id", "position").text == "Trial 2 of 3"
        heard += [rate_trial(page, key, listener) for _ in range(2)]
        assert sorted(trial for trial, _ in heard) == [0, 1, 2]
        orders.add(tuple(heard))
        page.find_element("id", "save").click()
        wait(page, lambda n=listener: len(list(tmp_path.glob("ratings/*.json"))) > n)
        assert f"ratings of <b>é{listener} were saved" in page.find_element("id", "saved").text
        page.find_element("id", "again").click()
    assert len(orders) == 3
    names = {json.loads(path.read_bytes())["listener"] for path in tmp_path.glob("ratings/*.json")}
    assert names == {"<b>é0", "<b>é1", "<b>é2"}
    (tmp_path / "ratings/ratings-summary.json").write_text('{"mean": 3}')
    flags = f"--study_dir={study}", f"--ratings={tmp_path}/ratings"
    assert "3 of 3 listener(s) kept" in helpers.run_here(capsys, "listen", *flags).check().out
    for row in helpers.read_csv(study / "listening/ratings.csv"):
        given = [made_up_study.rating(row["version"], listener) for listener in range(3)]
        assert float(row["mean"]) == pytest.approx(sum(given) / 3)


def test_the_report_shows_its_plots_and_plays_its_audio_alone(page, tmp_path, capsys):
    study = made_up_study.make(tmp_path / "study", {"$\\better<": 0.5}, seeds=(1, 2)).path
    helpers.run_here(capsys, "study", f"--study_dir={study}", "--study_only=report").check()
    page.get((study / "report.html").rename(tmp_path / "alone.html").as_uri())
    assert "$\\better< against random" in page.find_element("class name", "verdicts").text
    widths = page.execute_script("return [...document.images].map((image) => image.naturalWidth)")
    assert len(widths) == 7 and min(widths) > 500
    players = "[...document.querySelectorAll('audio')]"
    page.find_element("tag name", "h1").click()
    in_turn = f"for (const audio of {players}) {{ audio.loop = true; await audio.play(); }}"
    page.execute_script(f"return (async () => {{ {in_turn} }})()")
    assert page.execute_script(f"return {players}.filter((audio) => !audio.paused).length") == 1
    assert page.execute_script(f"return {players}.map((audio) => audio.duration)") == [0.5] * 12
    browser.as_a_phone(page)
    shrunk = "return Math.min(...[...document.images].map((x) => x.width / x.naturalWidth))"
    wait(page, lambda: (page.execute_script(shrunk) or 0) > 0.9)
    page.execute_script("document.querySelector('.scroll').scrollLeft = 999")
    name = page.find_element("css selector", "#paired_differences tbody .name")
    assert name.rect["x"] > 0 and "ESTOI" in name.text
    assert page.execute_script("return document.documentElement.scrollWidth") == 390
