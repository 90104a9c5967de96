"""Rendering of the HTML report in headless Chromium; skipped if Chromium is not installed."""

import json
import os
import re
import shutil
import subprocess
from html import escape, unescape

import pytest

from skpas import OrdinalPAS, report
from skpas.datasets import load_steele_2017

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
CHROMIUM_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
LABEL = "<b>usual</b> & <script>document.title = 'run'</script> care, with a name that goes on for a good while"

# Iframes set exact viewport widths; 360 px is below the minimum width of a Chromium window.
MEASUREMENT_SCRIPT = """<script>onload = () => document.body.textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page, contentWindow: view}) => ({
    title: page.title,
    text: page.body.innerText,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    imagesFit: [...page.images].map(element => element.naturalWidth > 0 && element.width <= view.innerWidth),
    scrollingTableCount: [...page.querySelectorAll(".skpas-scroll")]
      .filter(element => element.scrollWidth > element.clientWidth).length,
    unexpectedElementCount: page.querySelectorAll("b, script, link, [src]:not([src^='data:'])").length,
    brokenLinkCount: [...page.links].filter(link => !page.querySelector(link.getAttribute("href"))).length,
  })))</script>"""


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
def test_html_report_fits_viewports_and_escapes_labels(tmp_path):
    frame = load_steele_2017()
    frame["group"] = frame["group"].cat.rename_categories({"control": LABEL})
    page = escape(
        report(OrdinalPAS("category ~ group * consistency", scheme="categorical").fit(frame), frame).to_html()
    )
    iframes = "".join(f'<iframe width="{width}" height="800" srcdoc="{page}"></iframe>' for width in (1200, 360))
    (path := tmp_path / "frames.html").write_text(
        f'<meta charset="utf-8">{MEASUREMENT_SCRIPT}{iframes}', encoding="utf-8"
    )
    sandbox_flags = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        CHROMIUM,
        *CHROMIUM_FLAGS.split(),
        *sandbox_flags,
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
    ]
    process = subprocess.run([*command, path.as_uri()], capture_output=True, encoding="utf-8", timeout=120, check=True)
    wide, narrow = json.loads(unescape(re.search(r"<body>(.*)</body>", process.stdout, re.DOTALL)[1]))
    for measurements in wide, narrow:
        assert measurements["title"] == "Penetration-Aspiration Scale analysis"
        assert LABEL in measurements["text"]
        assert "0.27 (0.07 to 0.99)" in measurements["text"]
        assert measurements["imagesFit"] == [True] * 4
        assert (measurements["overflow"], measurements["unexpectedElementCount"], measurements["brokenLinkCount"]) == (
            0,
            0,
            0,
        )
    assert wide["scrollingTableCount"] == 0
