"""Write docs/report.png: the top of the report of the run `seeds`. Needs Chromium on the path."""

import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from benchmark import api

ROOT = Path(__file__).resolve().parents[1]
PICTURE, WIDTH = ROOT / "docs/report.png", 1024

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        api.report("seeds", out=(report := Path(folder, "r.html")), examples=False, workspace=ROOT)
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 800}, device_scale_factor=1.5)
        page.goto(report.as_uri())
        plots = page.locator("figure").nth(1).bounding_box()
        top = {"x": 0, "y": 0, "width": WIDTH, "height": plots["y"] + plots["height"] + 16}
        page.screenshot(path=PICTURE, clip=top, full_page=True)
    Image.open(PICTURE).quantize(256, Image.Quantize.MAXCOVERAGE).save(PICTURE, optimize=True)
