import html
import json
import os
import re
import shutil
import subprocess

import pytest

import docause
from docause.demo.greenhouse import greenhouse
from docause.design.plan import Plan
from docause.report.page import Report, page

NAME = '</script><img src=x onerror="document.title=1">'

# Opens the report in a frame, uses it as a reader would, and writes down what it saw.
READER = """<iframe src="report.html" width="1200" height="900" onload="read(this.contentDocument)">
</iframe><pre></pre><script>
function read(page) {
  const svg = page.querySelector("#canvas svg"), view = svg.viewBox.baseVal;
  const fire = (on, type, clientX) =>
    on.dispatchEvent(new PointerEvent(type, {bubbles: true, clientX}));
  fire(page.querySelector("#edge-0 .target"), "click", 0);
  fire(page.querySelector("#node-0 path"), "click", 0);
  const focused = page.querySelectorAll("#edges tbody tr:not(.faint)").length;
  const [x, width] = [view.x, view.width];
  fire(svg, "pointerdown", 100); fire(svg, "pointermove", 160); fire(svg, "pointerup", 160);
  const panned = view.x - x;
  page.getElementById("zoom-in").click();
  document.querySelector("pre").textContent = JSON.stringify({
    reason: page.getElementById("reason").textContent, focused,
    panned, zoomed: width / view.width,
    selected: page.querySelectorAll(".selected").length, images: page.images.length,
    fetched: page.defaultView.performance.getEntriesByType("resource").length,
    headings: [...page.querySelectorAll("h2")].map((heading) => heading.textContent),
  });
}</script>"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")

    def rows(size, **keywords):
        frame = greenhouse().sample(size, **keywords).to_polars().rename({"Compost": NAME})
        return frame.with_row_index("plant", offset=770_000).cast({"plant": str})

    study = docause.Study.init(folder / "study", rows(3000), question="P(Yield | do(Fungus))")
    study.add(rows(400, do={"Fungus": None}))
    docause.write_report(study, folder / "report.html", queries=["P(Yield=high | do(Roots))"])
    return folder


def test_the_page_names_nothing_outside_itself_and_holds_no_rows(folder):
    page = (folder / "report.html").read_text()
    assert not re.search(r"<[^>]*\s(src|href)=", re.sub(r'"[^"]*"', '""', page))
    assert "770001" not in page
    assert NAME not in page
    assert html.escape(NAME) in page


def test_a_reader_can_select_an_edge_pan_and_zoom(folder):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    (folder / "reader.html").write_text(READER)
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--allow-file-access-from-files",
        "--dump-dom",
    ]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [
        browser,
        *flags,
        f"--user-data-dir={folder}/profile",
        (folder / "reader.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=200).stdout
    seen = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom)[1]))
    found = docause.learn(folder / "study")
    a, mark, b = found.graph.edges[0]
    assert NAME in (a, b)
    assert seen["reason"] == f"{a} {mark} {b}\n{found.why(a, b)}"
    assert (seen["selected"], seen["images"], seen["fetched"]) == (2, 0, 0)
    assert seen["focused"] == sum(found.graph.nodes[0] in edge for edge in found.graph.edges)
    assert seen["panned"] < 0
    assert seen["zoomed"] == pytest.approx(1.4, abs=1e-3)
    assert seen["headings"][:5] == [
        "Graph",
        "Answers",
        "Next experiments",
        "Spending",
        "Assumptions",
    ]


def test_a_graph_too_large_to_draw_still_gets_its_page():
    found = docause.Discovery(docause.Graph([("A", "->", "B")], nodes=map(str, range(6000))))
    shown = page(Report("wide", found, Plan(), []))
    assert "too large to draw" in shown
    assert "and 5,950 more" in shown
