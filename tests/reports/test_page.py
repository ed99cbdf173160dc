"""The HTML report in headless Chromium."""

import os
import shutil

import pytest

from ppl_compiler.reports import html
from tests.reports.samples import REPORT, awkward_report, large_report

pytestmark = pytest.mark.devices
webdriver = pytest.importorskip("selenium.webdriver")
Keys = webdriver.Keys
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1280,900"
)


def start_browser(profile):
    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not binary or not driver:
        pytest.skip("chromium and chromedriver are not on the path")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*FLAGS.split(), f"--user-data-dir={profile}", *(["--no-sandbox"] if as_root else [])]:
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with start_browser(tmp_path_factory.mktemp("profile")) as chromium:
        yield chromium


class Page:
    def __init__(self, browser, path):
        self.browser, self.path = browser, path

    def open(self, report):
        self.path.write_text(html.render(report))
        self.browser.get(self.path.as_uri())

    def press(self, *keys):
        webdriver.ActionChains(self.browser).send_keys(*keys).perform()

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((element) => element.textContent)"
        return self.browser.execute_script(script, selector)


@pytest.fixture
def page(browser, tmp_path):
    yield Page(browser, tmp_path / "report.html")
    assert browser.get_log("browser") == []


def test_a_conflict_shows_its_ends_and_its_cut(page):
    page.open(REPORT)
    assert sorted(page.texts(".node.end text")) == ["A", "C"]
    assert page.texts(".node.cut text") == ["s2"]
    assert len(page.texts(".link.cut")) == 1


def test_the_keyboard_walks_a_loop_and_a_bypass(page):
    page.open(REPORT)
    page.press(Keys.DOWN)
    assert sorted(page.texts(".node.way text")) == ["s1", "s2", "s3", "s4"]
    assert len(page.texts(".step")) == 4
    page.press(Keys.DOWN)
    assert "mod_nw_dst" in page.texts("#hop mark")[0]
    assert "dst_ip: 10.0.2.12 -> 10.0.3.12" in page.texts("[aria-current=step] .change")
    page.press(Keys.RIGHT, Keys.RIGHT, Keys.RIGHT, Keys.LEFT)
    assert page.texts(".node.here text") == ["s2"]
    assert page.texts("#position") == ["hop 2 of 3"]


def test_findings_are_filtered_by_text_and_kind(page):
    page.open(REPORT)
    page.press("/", "never denies")
    assert page.texts("#findings b") == ["#4 error[shadowed-rule]", "#5 error[shadowed-rule]"]
    page.press(Keys.TAB, "note")
    assert page.texts("#count") == ["0 of 6 findings"]


def test_names_stay_text(page):
    page.open(awkward_report())
    assert page.texts("#x") == []
    assert "</script><b id=x>&amp;" in page.texts("#heading")[0]


def test_it_works_at_300_nodes_and_5000_findings(page):
    page.open(large_report())
    page.press(Keys.END)
    assert page.texts("#heading") == ["#5000 error[loop] circle number 4999."]
    assert len(page.texts(".node")) == 300
    page.press("/", "4321.", Keys.ENTER, "+", "0")
    assert page.texts("#count") == ["1 of 5000 findings"]
    assert sorted(page.texts(".node.way text")) == ["n121", "n122", "n123", "n124"]
