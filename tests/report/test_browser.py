"""The reports as headless Chromium renders them from disk, in a 360-pixel viewport."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

import bayesval as bv

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="no chromium on PATH")

# The reports' Content-Security-Policy forbids scripts, so this page inspects them in iframes.
INSPECTOR_HTML = """<!DOCTYPE html><meta charset="utf-8">
<iframe id="result" src="result.html" width="360"></iframe>
<iframe id="ranking" src="ranking.html" width="360"></iframe>
<iframe id="plan" src="plan.html" width="360"></iframe>
<script>
function getSvgLabels(image) {
  const bytes = Uint8Array.from(atob(image.src.split(",")[1]), c => c.charCodeAt(0));
  const svg = new DOMParser().parseFromString(new TextDecoder().decode(bytes), "image/svg+xml");
  return [...svg.querySelectorAll("text")].map(text => text.textContent);
}
function inspectPage(page) {
  const selectAll = selector => [...page.querySelectorAll(selector)];
  return {
    title: page.title,
    tags: selectAll("*").map(element => element.localName),
    cells: selectAll("td").map(cell => cell.textContent),
    bold: selectAll("b").map(element => element.textContent),
    images: selectAll("img").map(image => [image.naturalWidth, image.alt]),
    labels: selectAll("img").flatMap(getSvgLabels),
    urls: ["src", "href"].flatMap(name => selectAll(`[${name}]`).map(e => e.getAttribute(name))),
    ids: selectAll("[id]").map(element => element.id),
    style: selectAll("style").map(element => element.textContent).join(),
    fetched: page.defaultView.performance.getEntriesByType("resource").map(entry => entry.name),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  };
}
onload = () => {
  const frames = [...document.querySelectorAll("iframe")];
  const entries = frames.map(frame => [frame.id, inspectPage(frame.contentDocument)]);
  document.body.innerHTML = "<output></output>";
  document.querySelector("output").textContent = JSON.stringify(Object.fromEntries(entries));
};
</script>"""


@pytest.fixture(scope="module")
def pages(tmp_path_factory, multichannel_result, ranking, assessment):
    output_directory = tmp_path_factory.mktemp("browser")
    bv.report.write_report(
        multichannel_result,
        output_directory / "result.html",
        verdict=multichannel_result.verdict(0.2),
    )
    bv.report.write_ranking_report(ranking, output_directory / "ranking.html")
    bv.report.write_report(assessment, output_directory / "plan.html")
    (output_directory / "inspector.html").write_text(INSPECTOR_HTML, encoding="utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"  # Chromium does not start as root otherwise
    command = [CHROMIUM, *(f"--{flag}" for flag in flags.split())]
    command += [
        f"--user-data-dir={output_directory / 'profile'}",
        (output_directory / "inspector.html").as_uri(),
    ]
    process = subprocess.run(
        command, capture_output=True, encoding="utf-8", timeout=120, check=True
    )
    [output] = re.findall("<body><output>(.*)</output>", process.stdout)
    return json.loads(html.unescape(output))


@pytest.fixture(params=["result", "ranking", "plan"])
def page(request, pages):
    return pages[request.param]


@pytest.mark.slow
def test_names_are_escaped_in_page(page, unusual_names):
    assert "script" not in page["tags"]
    assert "bold" not in page["bold"]
    assert page["title"].startswith(("Validation report", "Ranking of", unusual_names[0]))
    assert set(unusual_names) <= set(page["cells"]) | {
        cell.removesuffix(" [kN]") for cell in page["cells"]
    }


@pytest.mark.slow
def test_names_are_escaped_in_figures(pages, unusual_names):
    assert f"{unusual_names[2]} [kN]" in pages["result"]["labels"]
    assert set(unusual_names[1:4]) <= set(pages["ranking"]["labels"])
    assert unusual_names[2] in pages["plan"]["labels"]


@pytest.mark.slow
def test_every_image_loads_and_has_alt_text(page):
    assert len(page["images"]) == page["tags"].count("figure") >= 6
    assert all(width > 0 and alt for width, alt in page["images"])


@pytest.mark.slow
def test_page_references_no_external_resource(page):
    anchors = {f"#{name}" for name in page["ids"]}
    assert all(url.startswith("data:") or url in anchors for url in page["urls"])
    assert not re.search(r"url\(|@import", page["style"])
    assert page["fetched"] == []


@pytest.mark.slow
def test_page_has_no_horizontal_overflow(page):
    assert page["overflow"] == 0
