import json
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
import pandas as pd
import pytest
from report.browser import find_text_layout_errors, open_page
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait

from foldwise.report.page import Section, Table, make_score_cell, render_page


def assert_page_loads_cleanly(browser, page, width):
    browser.get("about:blank")
    # Reading a log clears it.
    browser.get_log("performance")
    browser.get_log("browser")
    open_page(browser, page, width)
    assert browser.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    requested_urls = {
        event["params"]["request"]["url"]
        for event in events
        if event["method"] == "Network.requestWillBeSent"
    }
    assert {url for url in requested_urls if not url.startswith("data:")} == {page.as_uri()}
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    assert browser.execute_script("return [...document.images].every((image) => image.naturalWidth > 0)")


@pytest.mark.parametrize("width", [360, 1280])
def test_report_is_self_contained_and_fits_viewport(browser, study_directory, width):
    assert_page_loads_cleanly(browser, study_directory / "report.html", width)


@pytest.mark.parametrize("width", [360, 1280])
def test_index_is_self_contained_and_fits_viewport(browser, build_study, width):
    assert_page_loads_cleanly(browser, build_study("nine_classes").parent / "index.html", width)


def test_summary_cards_fit_in_first_viewport(browser, study_directory):
    open_page(browser, study_directory / "report.html", 1280, 800)
    cards = browser.find_elements("css selector", ".card")
    assert len(cards) == 3
    assert max(card.rect["y"] + card.rect["height"] for card in cards) <= 800


def test_figure_text_does_not_overlap_or_clip(browser, study_directory):
    browser.get("about:blank")
    errors_by_file = {
        file.name: find_text_layout_errors(browser, file.read_text())
        for file in study_directory.glob("figures/*.svg")
    }
    assert len(errors_by_file) > 10
    assert {name: errors for name, errors in errors_by_file.items() if errors} == {}


def test_layout_check_detects_overlap_and_clipping(browser):
    browser.get("about:blank")
    texts = '<text y="20">one</text><text y="22">two</text><text x="90" y="50">three</text>'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" width="100" height="60">{texts}</svg>'
    assert find_text_layout_errors(browser, svg) == ["overlap: two | one", "cut off: three"]


def read_column(container, column):
    """Return the cell texts of `column`, after a delay for asynchronous sorting and filtering."""
    script = """const [box, column, done] = arguments;
        const rows = () => [...box.querySelector("tbody").rows];
        setTimeout(() => done(rows().map((row) => row.cells[column].textContent)), 400)"""
    return container.parent.execute_async_script(script, container, column)


def type_filter(container, text):
    field = container.find_element("tag name", "input")
    field.clear()
    field.send_keys(text)
    return container


@pytest.fixture
def gene_table(browser, tmp_path):
    """A table with more rows than the page renders at once."""
    frame = pd.DataFrame(
        {"Gene": [f"G{index}" for index in range(3000)], "Change": np.arange(3000) % 1500 / 10 - 0.5}
    )
    frame["Direction"] = ["up in RA", "down in RA", "up in OA", "up in RA early"] * 750
    frame["Contrast"] = ["RA vs OA", "OA vs control"] * 1500
    frame["Adjusted p"] = np.geomspace(1, 1e-290, 3000)
    wide = frame.assign(
        **{f"A long heading {index}": make_score_cell(0.123, 0.1, 0.2) for index in range(12)}
    ).head(70)
    (page := tmp_path / "page.html").write_text(
        render_page("", "", [Section("S", [Table("", frame, no_match_hint="Try this."), Table("", wide)])])
    )
    open_page(browser, page, 390)
    return browser.find_element("css selector", ".table")


def test_first_click_sorts_all_rows_strongest_first(gene_table):
    change, p = (gene_table.find_elements("tag name", "button")[index] for index in (1, 4))
    change.send_keys(Keys.ENTER)
    assert set(read_column(gene_table, 0)[:2]) == {"G1499", "G2999"}
    change.send_keys(Keys.ENTER)
    assert read_column(gene_table, 1)[0] == "-0.500"
    p.send_keys(Keys.ENTER)
    assert read_column(gene_table, 0)[0] == "G2999"


def test_filter_searches_all_rows_and_matches_phrases(gene_table):
    assert read_column(type_filter(gene_table, "g2987"), 0) == ["G2987"]
    assert set(read_column(type_filter(gene_table, "up in RA"), 2)) == {"up in RA"}
    assert "750 rows, of which the first 200" in gene_table.text
    assert read_column(type_filter(gene_table, "down in ra, G299"), 0) == ["G2993", "G2997"]
    assert read_column(type_filter(gene_table, "OA vs RA"), 0) == []
    assert "No row matches. Try this." in gene_table.text


def test_filter_is_reapplied_after_history_navigation(browser, gene_table):
    read_column(type_filter(gene_table, "G2987"), 0)
    browser.back()
    browser.forward()
    container = browser.find_element("css selector", ".table")
    assert (container.find_element("tag name", "input").get_property("value"), read_column(container, 0)) == (
        "G2987",
        ["G2987"],
    )


def test_first_column_is_sticky_on_narrow_viewport(browser, gene_table):
    first, second = gene_table.find_elements("css selector", "tbody td")[:2]
    before = first.rect["x"], second.rect["x"]
    browser.execute_script("arguments[0].querySelector('.scroll').scrollLeft = 500", gene_table)
    assert first.rect["x"] == pytest.approx(before[0], abs=1)
    assert second.rect["x"] < before[1]


def test_print_layout_keeps_all_columns_and_states_truncation(browser, gene_table):
    open_page(
        browser, Path(unquote(urlsplit(browser.current_url).path)), 700
    )  # an A4 page within its margins
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    try:
        for container in browser.find_elements("css selector", ".table"):
            table = container.find_element("tag name", "table").rect
            assert table["x"] + table["width"] <= 700
            assert browser.execute_script(
                "return [...arguments[0].querySelectorAll('td')].every((cell) => cell.scrollWidth <= "
                "cell.clientWidth + 1)",
                container,
            )
            assert "At most 60 of this table's" in container.text
    finally:
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})


def test_figure_can_be_enlarged_and_saved_by_keyboard(browser, build_study, tmp_path):
    study_directory = build_study("two_classes")
    open_page(browser, study_directory / "report.html")
    browser.execute_cdp_cmd("Page.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    button = browser.find_element("css selector", "figure button")
    button.send_keys(Keys.ENTER)
    assert browser.find_element("css selector", "dialog img").rect["width"] > 2 * button.rect["width"]
    browser.switch_to.active_element.send_keys(Keys.ENTER)
    WebDriverWait(browser, 10, 0.1).until(
        lambda _: (tmp_path / "roc.svg").exists() and (tmp_path / "roc.svg").stat().st_size
    )
    assert (tmp_path / "roc.svg").read_bytes() == (study_directory / "figures/roc.svg").read_bytes()
    browser.switch_to.active_element.send_keys(Keys.ESCAPE)
    assert not browser.find_element("tag name", "dialog").is_displayed()


def test_index_link_appears_only_inside_results_directory(browser, build_study, tmp_path):
    page = build_study("two_classes") / "report.html"
    open_page(browser, page)
    assert (
        browser.find_element("id", "back").get_attribute("href") == (page.parents[1] / "index.html").as_uri()
    )
    open_page(browser, Path(shutil.copy(page, tmp_path)))
    assert not browser.find_elements("id", "back")
