import json

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait

from se_tf.study import listening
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


def test_three_listeners_take_the_test(page, tmp_path, capsys):
    study = made_up_study.make(tmp_path / "study", {"better": 0.5}, seeds=(1, 2)).path
    helpers.run_here(capsys, "listen", f"--study_dir={study}").check()
    key, orders = listening.read_key(*(study / "listening/keys").iterdir()), set()
    page.get((study / "listening/test.html").as_uri())
    for listener in range(3):
        page.find_element("id", "listener").send_keys(f"<b>é{listener}", Keys.ENTER)
        heard = [rate_trial(page, key, listener)]
        page.refresh()
        assert page.find_element("id", "position").text == "Trial 2 of 3"
        heard += [rate_trial(page, key, listener) for _ in range(2)]
        assert sorted(trial for trial, _ in heard) == [0, 1, 2]
        orders.add(tuple(heard))
        assert not page.find_element("id", "again").is_enabled()
        page.find_element("id", "save").click()
        wait(page, lambda n=listener: len(list(tmp_path.glob("ratings/*.json"))) > n)
        page.find_element("id", "again").click()
    assert len(orders) == 3
    names = {json.loads(path.read_bytes())["listener"] for path in tmp_path.glob("ratings/*.json")}
    assert names == {"<b>é0", "<b>é1", "<b>é2"}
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
    page.execute_script(f"return Promise.all({players}.map((audio) => audio.play()))")
    assert page.execute_script(f"return {players}.map((audio) => audio.duration)") == [0.5] * 12
