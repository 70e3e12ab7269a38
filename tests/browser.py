import contextlib
import os
import shutil

from selenium import webdriver

_ARGUMENTS = """--headless --mute-audio --disable-background-networking --disable-component-update
    --disable-sync --disable-quic --no-first-run --disable-dev-shm-usage --window-size=1100,900"""


@contextlib.contextmanager
def chromium(downloads):
    """The installed Chromium. With both paths given, Selenium downloads nothing."""
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert browser and driver, "On Debian: apt install chromium chromium-driver"
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    # Chromium refuses to start as root with its sandbox.
    for argument in _ARGUMENTS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(argument)
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        yield session


def as_a_phone(session):
    screen = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": True}
    session.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
