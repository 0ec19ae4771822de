"""The report in Chromium, with a mouse, a keyboard, fingers and a printer."""

import shutil
from itertools import combinations

import numpy as np
import pytest

import docause
from docause.base.experiment import Experiment
from docause.design.plan import Plan
from docause.discovery.knowledge.text import read_knowledge
from docause.estimation.answer import Answer, Row
from docause.report.page import Report, StudyStep, page

ODD = '</script><img src=x onerror="document.title=1"> \\ #é'
NAMES = [ODD, "before", "systolic_blood_pressure", *(f"gene_{letter}" for letter in "abcdefgh")]
EDGES = [(a, "->", b) for a, b in combinations(NAMES, 2) if a != ODD or b == "before"]
FOUND = docause.Discovery(docause.Graph(EDGES), explain=lambda a, b: f"why {a} and {b}")
ROWS = [Row({"gene_a": "overexpressed"}, 12345.6, (12001.2, 12699.9)), Row({"gene_a": "low"}, 9.0)]
PLAN = Plan(
    (Experiment([NAMES[2]], NAMES[3:], 1234.5, 0.01234, expected_total=2345.6, rows=1000),),
    questions=((ODD, "before"), ("gene_a", "before"), (ODD, "gene_a")),
)
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
BROKEN = """(part, pattern) => {
  const walker = document.createTreeWalker(part, 4), found = [];
  while (walker.nextNode()) {
    for (const word of walker.currentNode.data.matchAll(new RegExp(pattern, "g"))) {
      const range = new Range();
      range.setStart(walker.currentNode, word.index);
      range.setEnd(walker.currentNode, word.index + word[0].length);
      if (range.getClientRects().length > 1) found.push(word[0]);
    }
  }
  return found;
}"""


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    path = tmp_path_factory.mktemp("browser") / "report.html"
    answer = Answer(f"E({NAMES[2]} | do(gene_a))", True, rows=ROWS)
    path.write_text(page(Report("a study", FOUND, PLAN, [], [answer])), "utf-8")
    return path.as_uri()


@pytest.fixture
def opened(browser, address):
    """Opens the page, and afterwards checks that it fetched nothing and raised nothing."""
    tabs, events = [], []

    def open_page(**device):
        tabs.append(tab := browser.new_page(**device))
        tab.on("pageerror", lambda error: events.append(error))
        tab.on("request", lambda request: events.append(request.url))
        tab.goto(address)
        return tab

    yield open_page
    for tab in tabs:
        assert tab.title() == "a study"
        tab.close()
    assert set(events) == {address}


def view(tab):
    return tab.evaluate("(({x, y, width}) => ({x, y, width}))(view)")


def listed(tab):
    return tab.locator("#edges tbody tr:visible").count()


def centre(tab):
    tab.locator("#canvas").scroll_into_view_if_needed()
    box = tab.locator("#canvas").bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_a_mouse_selects_pans_and_zooms(opened):
    tab = opened()
    a, _, b = FOUND.graph.edges[0]
    tab.locator("#edge-0 .target").dispatch_event("click")
    assert tab.text_content("#reason") == f"{a} -> {b}\n{FOUND.why(a, b)}"
    (x, y), before = centre(tab), view(tab)
    tab.mouse.move(x, y)
    tab.mouse.down()
    tab.mouse.move(x + 60, y)
    tab.mouse.up()
    tab.click("#zoom-in")
    after = view(tab)
    assert before["width"] / after["width"] == pytest.approx(1.4)
    assert after["x"] + after["width"] / 2 < before["x"] + before["width"] / 2
    button, canvas = (tab.locator(part).bounding_box() for part in ("#zoom-in", "#canvas"))
    assert button["y"] + button["height"] <= canvas["y"]


def test_the_keyboard_reaches_variables_and_edges_and_escape_restores(opened):
    tab = opened()
    tab.focus("#reset")
    reached = []
    for _ in NAMES:
        tab.keyboard.press("Tab")
        reached.append(tab.evaluate("document.activeElement.ariaLabel"))
    assert sorted(reached) == sorted(NAMES)
    tab.keyboard.press("Enter")
    assert tab.text_content("#reason").startswith(f"{reached[-1]}\n")
    assert listed(tab) == sum(reached[-1] in edge for edge in EDGES)
    for key in ("Tab", "ArrowDown"):
        tab.keyboard.press(key)
    assert "\nwhy " in tab.text_content("#reason")
    tab.keyboard.press("Escape")
    assert (listed(tab), tab.locator(".faint, .selected").count()) == (len(EDGES), 0)


def test_search_finds_a_variable(opened):
    tab = opened()
    tab.fill("#search", "GENE")
    assert tab.locator(".found").count() == 8
    tab.fill("#search", "onerror")
    assert tab.text_content("#reason").startswith(f"{ODD}\n")
    assert listed(tab) == 1


def test_print_has_every_edge_in_dark_ink_whatever_the_screen_shows(opened):
    tab = opened(color_scheme="dark")
    ink = "getComputedStyle(document.querySelector('.node text')).fill.match(/\\d+/)[0]"
    assert int(tab.evaluate(ink)) > 200
    tab.fill("#search", "onerror")
    tab.emulate_media(media="print")
    assert int(tab.evaluate(ink)) < 50
    assert listed(tab) == len(EDGES)
    parts = ("#edges tr", "#edges", "section")
    last, frame, following = (tab.locator(part).last.bounding_box() for part in parts)
    assert last["y"] + last["height"] <= frame["y"] + frame["height"] <= following["y"]


def test_a_phone_breaks_no_word_and_keeps_plots_legible(opened):
    tab = opened(**PHONE)
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
    assert tab.locator("main").evaluate(BROKEN, r"\w[\w.,]*") == []
    ticks = [label.bounding_box() for label in tab.locator(".plot text").all()]
    assert min(box["height"] for box in ticks) >= 12
    assert all(a["x"] + a["width"] < b["x"] for a, b in combinations(ticks, 2))


def test_a_pinch_zooms_and_a_swipe_scrolls(opened):
    tab = opened(**PHONE)
    screen = tab.context.new_cdp_session(tab)

    def touch(path):
        for step, fingers in enumerate(path):
            points = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(fingers)]
            kind = "touchMove" if step else "touchStart"
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    (x, y), before = centre(tab), view(tab)
    touch([(x, y - gap), (x, y + gap)] for gap in range(40, 121, 10))
    zoomed, top = view(tab), tab.evaluate("scrollY")
    assert before["width"] / zoomed["width"] == pytest.approx(3, rel=0.3)
    touch([(x, y + down)] for down in range(0, 121, 10))
    while tab.evaluate("new Promise(requestAnimationFrame).then(() => scrollY)") == top:
        assert tab.evaluate("performance.now()") < 30_000, "the page did not scroll"
    assert view(tab) == zoomed


def test_answers_to_the_questions_are_saved_as_knowledge(opened, tmp_path):
    tab = opened()
    choices = [group.locator("input") for group in tab.locator("fieldset").all()]
    assert tab.is_disabled("#save")
    for group, choice in zip(choices, (0, 1, 1), strict=True):
        group.nth(choice).check()
    assert tab.is_visible("#conflict")
    assert tab.is_disabled("#save")
    choices[2].nth(2).check()
    with tab.expect_download() as download:
        tab.click("#save")
    download.value.save_as(tmp_path / "saved.txt")
    expected = docause.Knowledge.of(before=[(ODD, "before"), ("before", "gene_a")])
    saved = read_knowledge(tmp_path / "saved.txt")
    assert [(r.kind, r.causes, r.effects) for r in saved.rules] == [
        (r.kind, r.causes, r.effects) for r in expected.rules
    ]


def test_no_table_scrolls_sideways_and_lags_share_a_line(browser, tmp_path):
    load, wait = np.random.default_rng(0).standard_normal((2, 800))
    for step in range(2, 800):
        load[step] += 0.5 * load[step - 1] - 0.4 * load[step - 2]
        wait[step] += 0.5 * wait[step - 1] + 0.6 * load[step - 2]
    rows = {"requests_per_second": load, "waiting_time": wait}
    docause.write_report(rows, path := tmp_path / "lags.html", lags=2)
    errors = []
    for device in ({}, PHONE):
        tab = browser.new_page(**device)
        tab.on("pageerror", lambda error: errors.append(error))
        tab.goto(path.as_uri())
        wider = "parts => parts.filter(part => part.scrollWidth > part.clientWidth).length"
        assert tab.locator("html, #edges, .scroll").evaluate_all(wider) == 0
        assert tab.locator("#canvas .edge").count() == 3
        assert "lag 1, 2" in tab.locator("#canvas").text_content()
        tab.locator("#edges tr", has_text="second:2").first.click()
        assert "lag 1, 2" in tab.locator(".edge.selected").text_content()
        tab.get_by_role("button", name="requests_per_second").focus()
        tab.keyboard.press("ArrowRight")
        tab.keyboard.press("Enter")
        assert tab.locator("#reason").text_content().startswith("waiting_time\nShowing")
        assert tab.locator("#edges tbody tr:visible").count() == 2
        assert errors == []
        tab.close()


def test_long_numbers_and_lists_of_arrows_fit_a_phone(browser, tmp_path):
    rows = [Row({"gene_a": "low"}, 1000.000002, (999.999996, 1000.000008))] * 2
    decided = [f"{'x' * length} -> y" for length in range(1, 30)]
    answers = [Answer("E(y | do(gene_a))", True, rows=rows)]
    report = Report("", FOUND, PLAN, [], answers, steps=[StudyStep("", 1, 1, 1, decided)])
    (path := tmp_path / "long.html").write_text(page(report), "utf-8")
    tab = browser.new_page(**PHONE)
    tab.goto(path.as_uri())
    wider = "parts => parts.filter(part => part.scrollWidth > part.clientWidth).length"
    assert tab.locator("html, .scroll").evaluate_all(wider) == 0
    assert tab.locator("td[data-label=decided]").evaluate(BROKEN, "->") == []
    tab.close()
