"""Makes docs/report.png from the tests' recordings. It needs Chromium and Playwright."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import sync_playwright

import steadyrt

ROOT = Path(__file__).resolve().parents[1]
RECORDINGS = ROOT / "tests" / "recordings"
HEIGHT, GAP = 1010, 14


def main() -> None:
    os.chdir(RECORDINGS / "h200")  # The page shows the paths as they are given.
    files = ["trtexec.log", "times.json.gz", "smi.csv"]
    pages = [
        (steadyrt.load(RECORDINGS / "h100" / "compare-format-1.json.gz"), 892, "light"),
        (steadyrt.explain(files), 360, "dark"),
    ]
    size = sum(width + GAP for _, width, _ in pages) + GAP, HEIGHT + 2 * GAP
    picture, left = Image.new("RGB", size, "#dde2ea"), GAP
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        program = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = playwright.chromium.launch(executable_path=program)
        html, shot = Path(folder, "page.html"), Path(folder, "page.png")
        for record, width, scheme in pages:
            steadyrt.report(record, html=html)
            page = browser.new_page(viewport={"width": width, "height": HEIGHT})
            page.emulate_media(color_scheme=scheme)
            page.goto(html.as_uri())
            page.screenshot(path=shot)
            with Image.open(shot) as image:
                picture.paste(image, (left, GAP))
            left += width + GAP
    small = picture.quantize(256, Image.Quantize.MAXCOVERAGE)
    small.save(ROOT / "docs" / "report.png", optimize=True)


if __name__ == "__main__":
    main()
