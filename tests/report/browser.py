"""Headless Chromium with background networking disabled."""

import os
import shutil

from selenium import webdriver

FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--hide-scrollbars",
)


def start_chromium():
    """Return a WebDriver, or None if Chromium or chromedriver is not installed."""
    binary = shutil.which("chromium") or shutil.which("chromium-browser")
    driver = shutil.which("chromedriver")
    if not binary or not driver:
        return None
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    for flag in FLAGS:
        options.add_argument(flag)
    if os.geteuid() == 0:  # it does not start as root otherwise
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def open_page(browser, page, width=1280, height=800):
    size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.get(page.as_uri())


TEXT_LAYOUT_SCRIPT = """
const parsed = new DOMParser().parseFromString(arguments[0], "image/svg+xml");
const svg = document.body.appendChild(parsed.documentElement);
const frame = svg.getBoundingClientRect(), errors = [];
const texts = [...svg.querySelectorAll("text")].map((text) => {
    const box = text.getBoundingClientRect(), matrix = text.getCTM();
    return {content: text.textContent, box, rotated: Math.abs(matrix.a * matrix.b) > 0.01};
});
texts.forEach(({content, box, rotated}, index) => {
    const overflows =
        [frame.left - box.left, box.right - frame.right, frame.top - box.top, box.bottom - frame.bottom];
    if (Math.max(...overflows) > 2) errors.push(`cut off: ${content}`);
    for (const other of texts.slice(0, index)) {
        const overlapX = Math.min(box.right, other.box.right) - Math.max(box.left, other.box.left);
        const overlapY = Math.min(box.bottom, other.box.bottom) - Math.max(box.top, other.box.top);
        // A line's box is taller than its glyphs, and that of rotated text is far larger.
        if (overlapX > 1 && overlapY > 4 && !rotated && !other.rotated)
            errors.push(`overlap: ${content} | ${other.content}`);
    }
});
svg.remove();
return errors;
"""


def find_text_layout_errors(browser, svg):
    """Return an error for each text element of `svg` that overlaps another or is clipped."""
    return browser.execute_script(TEXT_LAYOUT_SCRIPT, svg)
