"""The pages, in headless Chromium."""

import os
import shutil
from contextlib import contextmanager

import polars as pl
import pytest
from conftest import fruit, serving
from playwright.sync_api import expect, sync_playwright

from casewise import CaseBase

QUIET = "gpu quic background-networking component-update sync"
MARKUP = '<img src=x onerror="window.ran=1">'
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed.")
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{name}" for name in QUIET.split())]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@contextmanager
def console(browser, base, role=0):
    """No page may log an error, ask another server for anything, or be wider than its window."""
    with serving(base) as server, browser.new_page(viewport={"width": 1280, "height": 800}) as page:
        faults = []
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on(
            "request", lambda r: r.url.startswith((server.url, "blob:")) or faults.append(r.url)
        )
        page.goto(f"{server.url}/#token={server.tokens[role].token}")
        expect(page.locator("#identity")).to_contain_text("cases")
        yield page
        assert not faults and page.evaluate("window.ran") is None
        assert page.evaluate("document.documentElement.scrollWidth") <= 1280


def upload(page, content, name="log"):
    file = {"name": name, "mimeType": "text/plain", "buffer": content}
    page.locator("input[type=file]").set_input_files(file)


def test_upload_triage_correct_and_undo_by_keyboard(browser, office, next_day):
    with console(browser, office) as page:
        expect(page.get_by_text("No alerts yet")).to_be_visible()
        assert "token" not in page.url
        upload(page, next_day)
        items, sentence = page.locator(".item"), page.locator(".sentence")
        expect(sentence).to_contain_text("looks like flood")
        expect(page.locator(".compare th")).to_contain_text(
            ["This record", "Precedent", "Closest normal"]
        )
        page.keyboard.press("j")
        expect(sentence).to_contain_text("looks like scan")

        page.keyboard.press("/")
        page.keyboard.type("udp/dns 10.0.0.23")
        page.keyboard.press("Escape")
        expect(items.first).to_contain_text("Unlike normal")
        expect(sentence).to_contain_text("unlike it")
        page.keyboard.press("R")
        page.keyboard.type(MARKUP)
        expect(page.locator(".effect")).to_contain_text("0 known attacks")
        page.get_by_label("Note").fill(MARKUP)
        page.get_by_label("Expires").select_option("7d")
        page.get_by_label("Note").press("Enter")
        expect(page.locator("#toasts")).to_contain_text(f"confirmed as {MARKUP}")
        expect(page.get_by_text("Nothing passes the filters")).to_be_visible()
        assert (
            office.log().row(-1, named=True)["note"] == MARKUP and MARKUP in office.info()["labels"]
        )

        page.get_by_label("Status").select_option("confirmed")
        expect(sentence).to_contain_text(MARKUP)
        page.locator("#toasts").get_by_text("Undo").click()
        expect(items).to_have_count(0)
        assert MARKUP not in office.info()["labels"]

        page.get_by_label("Status").select_option("open")
        page.get_by_label("Search").fill("")
        page.get_by_text("Teach me next").click()
        expect(items.first).to_contain_text("would settle")
        page.get_by_text("Incidents").click()
        expect(items.first).to_contain_text("198.51.100.9")
        page.get_by_text("Open this host").click()
        expect(items.first).to_contain_text("flood")
        page.keyboard.press("4")
        expect(page.locator("tr.undone")).to_contain_text(MARKUP)


def test_weights_cases_and_quality_on_a_table_that_is_no_traffic(browser, base):
    with console(browser, base) as page:
        upload(page, fruit(99, 1).with_columns(colour=pl.lit(MARKUP)).write_csv().encode())
        expect(page.locator(".compare")).to_contain_text(MARKUP)
        expect(page.locator(".timeline")).to_be_hidden()
        expect(page.get_by_text("Incidents")).to_have_count(0)

        page.keyboard.press("3")
        page.get_by_label("noise", exact=True).fill("0.9")
        expect(page.get_by_text("Held-out accuracy")).to_be_visible()
        assert base.weights.of()["noise"] < 0.5
        page.get_by_role("button", name="Apply").click()
        expect(page.locator("#toasts")).to_contain_text("Weights set")
        assert base.weights.of()["noise"] == pytest.approx(0.81)
        page.get_by_text("Save current").click()
        page.get_by_label("Name").fill("noisy")
        page.keyboard.press("Enter")
        expect(page.get_by_role("cell", name="noisy")).to_be_visible()
        page.get_by_label("noise", exact=True).fill("0.8")
        page.get_by_text("Suggest from the sliders").click()
        expect(page.get_by_text("Closest: noisy")).to_be_visible()
        page.get_by_text("Learn from all the cases").click()
        expect(page.get_by_text("Kept.").or_(page.get_by_text("not kept"))).to_be_visible()

        page.get_by_role("link", name="Cases").click()
        page.get_by_label("size").fill("8.5")
        page.keyboard.press("Enter")
        expect(page.locator("thead")).to_contain_text("similarity")
        case = base.find({"size": 8.5})["case_id"][0]
        page.get_by_role("button", name="Edit").first.click()
        page.get_by_role("dialog").get_by_label("colour").fill("pink")
        page.keyboard.press("Enter")
        expect(page.locator("tbody tr").first).to_contain_text("pink")
        page.get_by_role("button", name="Retire").first.click()
        expect(page.locator("#toasts")).to_contain_text(f"Retired case {case}")

        page.get_by_role("link", name="Quality").click()
        page.get_by_text("Measure on held-out cases").click()
        expect(page.locator("figure img")).to_have_count(2)
        page.get_by_text("Light / dark").click()
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 22, 28)"


def test_a_reader_sees_every_page_of_a_base_with_no_labels(browser):
    with console(browser, CaseBase.build(fruit().drop("label"), None), role=1) as page:
        expect(page.get_by_role("button", name="Upload")).to_be_disabled()
        for key, text in (("2", "By id."), ("3", "Set weights"), ("4", "Built from 300 rows")):
            page.keyboard.press(key)
            expect(page.get_by_text(text)).to_be_visible()
