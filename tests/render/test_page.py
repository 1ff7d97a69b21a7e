"""Pages in a real browser."""

import shutil
from datetime import timedelta

import numpy as np
import pytest
from files import H200, RECORD_FORMAT_1, explained, trace, write_runs
from playwright.sync_api import sync_playwright
from reported import ODD_NAMES, RECORDINGS, bench_of, fleet_variance, grid_search, renamed
from simulated_sweeps import configurations, simulate_sweep

import steadyrt
from steadyrt.records.build import Device
from steadyrt.records.finding import Finding
from steadyrt.render.text import printable
from steadyrt.render.views import sections_of

pytestmark = pytest.mark.slow
PHONE, DESKTOP = 360, 1000
# Each visible chart's texts and paths, in the page's pixels.
CHARTS = """() => [...document.querySelectorAll("svg")].filter(s => s.checkVisibility())
.map(svg => {
    const box = e => e.getBoundingClientRect().toJSON();
    return {
        box: box(svg),
        heading: svg.parentElement.ariaLabel,
        caption: svg.closest("figure").querySelector("figcaption").textContent,
        texts: [...svg.querySelectorAll("text")].map(e => ({text: e.textContent, ...box(e)})),
        paths: [...svg.querySelectorAll("path, use")].map(
            e => ({style: e.getAttribute("style") || "", ...box(e)})),
    };
})"""


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if not program:
        pytest.skip("needs Chromium on the PATH, as chromium or chromium-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens the page of some records. It may ask for nothing else, and may cause no message."""
    path, events = tmp_path / "page.html", []
    context = browser.new_context(offline=True)

    def open_page(records, width=DESKTOP, **options):
        steadyrt.report(records, html=path, **options)
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 700})
        for event in ("console", "pageerror", "dialog", "request"):
            page.on(event, lambda what: events.append(getattr(what, "url", what)))
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert set(events) == {path.as_uri()}


def chart(page, heading):
    return next(one for one in page.evaluate(CHARTS) if one["heading"].startswith(heading))


def drawn(chart, *words):
    return [path for path in chart["paths"] if all(word in path["style"] for word in words)]


def text_box(chart, text):
    return next(box for box in chart["texts"] if box["text"] == text)


def middle(box, axis):
    return box[axis] + box["width" if axis == "x" else "height"] / 2


def assert_fits(page, width):
    page.set_viewport_size({"width": width, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    for one in page.evaluate(CHARTS):
        frame = one["box"]
        for box in one["texts"]:
            assert min(box["width"], box["height"]) >= 10.5 or len(box["text"]) < 4, box
            assert frame["left"] - 1 <= box["left"] <= box["right"] <= frame["right"] + 1, box
            assert frame["top"] - 1 <= box["top"] <= box["bottom"] <= frame["bottom"] + 1, box


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.name)
def test_a_page_leads_with_the_answer_and_findings_and_fits(opened, path):
    record = steadyrt.load(path)
    page = opened(record)
    section = next(section for section in sections_of(record) if section.answer)
    text, headings = page.inner_text("main"), page.locator("h3").all_inner_texts()
    before_any_heading = text.partition(f"\n{headings[0]}\n")[0]
    before_details = text.partition(f"\n{headings[headings[0] == 'Result']}\n")[0]
    for answer in section.answer:
        assert answer in before_any_heading
    for one in section.findings:
        assert one.message in (before_details if one.severity == "info" else before_any_heading)
    assert page.locator("h3").last.inner_text() == "To repeat it"
    for width in (PHONE, 770, DESKTOP):
        assert_fits(page, width)


@pytest.mark.parametrize(
    ("name", "headings"),
    [
        ("record", ["Latency over time", "Distribution"]),
        ("compare", ["Latency over time", "Distribution", "Comparison"]),
        ("variance", ["Builds side by side", "Sources of variation", "Tactic differences"]),
        ("warmup", ["Warm-up", "After a pause"]),
        ("profile", ["Layers"]),
        ("explain", ["Latency over time", "Clocks"]),
        ("lock", ["Builds side by side"]),
    ],
)
def test_a_kind_has_its_charts(opened, name, headings):
    page = opened(next(path for path in RECORDINGS if path.name.startswith(name)), PHONE)
    for heading in headings:
        assert drawn(chart(page, heading), "series")


def top(page, selector):
    return page.locator(f"{selector} >> visible=true").first.bounding_box()["y"]


@pytest.mark.parametrize("name", ["compare", "lock"])
def test_the_table_follows_the_warnings_and_precedes_notes_and_charts(opened, name):
    record = steadyrt.load(next(path for path in RECORDINGS if path.name.startswith(name)))
    record.findings = [Finding("a", "warning", "Careful.", ""), Finding("b", "info", "Also.", "")]
    page = opened(record)
    for width in (PHONE, DESKTOP):
        assert_fits(page, width)
        tops = [top(page, part) for part in (".answer", ".warning", "table", ".info", "svg")]
        assert tops == sorted(tops)


def test_a_locks_chart_shows_whole_names(opened):
    page = opened(grid_search())
    for width in (PHONE, DESKTOP):
        assert_fits(page, width)
        assert text_box(chart(page, "Builds"), "1 thread, optimisation level 2; locked")
        assert page.evaluate("[...document.querySelectorAll('.table')][0].scrollWidth") <= width


@pytest.mark.parametrize("count", [1, 2])
def test_a_title_is_the_only_main_heading_and_stays_text(opened, count):
    title = " ".join(["</title>", *ODD_NAMES, "W" * 80])
    page = opened([H200 / "lock-format-1.json.gz"] * count, PHONE, title=title)
    assert page.locator("h1").all_inner_texts() == [printable(title)]
    assert page.title() == f"{printable(title)} · steadyrt"
    assert not elements(page) & {"script", "img", "b"}
    assert_fits(page, PHONE)


def brightness(colour):
    channels = np.array(colour[colour.index("(") + 1 : -1].split(",")[:3], dtype=float) / 255
    return channels**2.2 @ [0.2126, 0.7152, 0.0722] + 0.05


@pytest.mark.parametrize(("scheme", "is_dark"), [("light", False), ("dark", True)])
def test_text_and_lines_stand_out_in_both_schemes(opened, scheme, is_dark):
    page = opened([path for path in RECORDINGS if path.name.startswith(("compare", "warmup"))])
    page.emulate_media(color_scheme=scheme)
    paper = brightness(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert (paper < 0.1) == is_dark
    for selector, key, least in (
        ("p, td, dt, a, .tag, figcaption", "color", 4.5),
        ("svg text", "fill", 3),
        ("svg path[style*='stroke: var(--series']", "stroke", 3),
    ):
        read = f"all => [...new Set(all.map(e => getComputedStyle(e).{key}))]"
        colours = page.eval_on_selector_all(selector, read)
        assert len(colours) > 1
        for own in map(brightness, colours):
            assert max(own / paper, paper / own) >= least


def test_the_warm_up_is_shaded_and_the_clock_shares_its_axis(opened, rng):
    times = np.r_[np.full(500, 2.0), np.full(3000, 1.0)] * rng.normal(1, 0.01, 3500)
    mhz = np.r_[np.full(500, 900.0), np.full(3000, np.nan)]
    timeline = chart(opened(bench_of(times, gpu_mhz=mhz)), "Latency")
    zero, four = (middle(text_box(timeline, text), "x") for text in "04")
    bands = [path for path in drawn(timeline, "fill: var(--muted)") if path["height"] > 30]
    assert len(bands) == 2
    for path in (*bands, *drawn(timeline, "stroke: var(--series-3)")):
        seconds = [(path[edge] - zero) / (four - zero) * 4 for edge in ("left", "right")]
        assert seconds == pytest.approx([0, 1], abs=0.03)
    assert text_box(timeline, "GPU MHz")


def test_what_trtexec_counted_before_the_time_settled_is_marked(opened, rng, tmp_path):
    times = np.r_[np.full(500, 2.0), np.full(3000, 1.0)] * rng.normal(1, 0.01, 3500)
    timeline = chart(opened(explained(tmp_path, times=trace(times))), "Latency")
    left_out, counted = (drawn(timeline, f"fill: var(--{c})")[0] for c in ("muted", "warning"))
    assert counted["left"] == pytest.approx(left_out["right"], abs=1)
    assert counted["width"] / left_out["width"] == pytest.approx(800 / 200, rel=0.05)


def test_a_log_of_clocks_is_drawn_under_the_run_that_it_lines_up_with(opened):
    record = steadyrt.explain([H200 / name for name in ("trtexec.log", "times.json.gz", "smi.csv")])
    timeline = chart(opened(record), "Latency")
    queries, clock = (drawn(timeline, f"stroke: var(--series-{n})")[0] for n in (1, 3))
    assert clock["width"] == pytest.approx(queries["width"], rel=0.1)
    assert "smi.csv, and may be drawn up to a second" in timeline["caption"]
    record.telemetry[0].started += timedelta(hours=1)
    assert not drawn(chart(opened(record), "Latency"), "series-3")


def test_a_million_queries_make_a_small_page_that_keeps_each_spike(opened, rng, tmp_path):
    times = rng.normal(1, 0.01, 1_000_000)
    times[[250_001, 750_003]] = 3.0, 2.0
    page = opened(bench_of(times, gpu_mhz=rng.normal(1500, 50, len(times))))
    assert (tmp_path / "page.html").stat().st_size < 5e6
    for width in (DESKTOP, PHONE):
        assert_fits(page, width)
        assert text_box(chart(page, "Latency"), "slowest 3.000 ms")
        outline = page.locator("svg:visible path[style*='stroke-opacity: 0.45']").get_attribute("d")
        x, y = np.array(outline.replace("M", "").replace("L", "").split(), float).reshape(-1, 2).T
        heights, spikes = np.median(y) - y, np.argsort(y)[:3]
        assert heights[spikes] / heights.max() == pytest.approx([1, 0.5, 0], abs=0.04)
        assert (x[spikes[:2]] - x.min()) / np.ptp(x) == pytest.approx([0.25, 0.75], abs=0.01)


def test_many_runs_make_a_small_page_that_says_what_it_leaves_out(opened, rng, tmp_path):
    page = opened(steadyrt.explain(write_runs(tmp_path / "runs", rng, [1.0] * 40, queries=2000)))
    assert (tmp_path / "page.html").stat().st_size < 5e6
    assert page.locator("section", has_text="Some charts are left out").count() == 40 - 16
    row = page.locator("td", has_text="run39.csv")
    assert not row.is_visible()
    page.click("summary")
    assert row.is_visible()


@pytest.mark.parametrize("times", [[1.0], [1.0] * 50, [0.0] * 30 + [1.0], [1e-4, 1e5] * 20])
def test_odd_series_are_drawn(opened, times):
    page = opened(bench_of(times))
    assert drawn(chart(page, "Latency"), "series-1")
    assert_fits(page, PHONE)


def test_devices_never_share_a_scale(opened, rng):
    charts = opened(fleet_variance(rng, slow=50.0, fast=2.0)).evaluate(CHARTS)
    for device, numbers, mean_ms in (("slow", "123", 50), ("fast", "456", 2)):
        own = [one for one in charts if one["caption"].startswith(f"On {device}. ")]
        assert len(own) == 3
        texts = [box["text"] for box in own[-1]["texts"]]
        assert {text[-1] for text in texts if text.startswith("build")} == set(numbers)
        ticks = [float(text) for text in texts if text[0].isdigit()]
        assert ticks == pytest.approx([mean_ms] * len(ticks), rel=0.05)


def test_several_records_begin_with_a_summary_that_links_to_each(opened):
    records = [steadyrt.load(path) for path in RECORDINGS if "h100" in path.parts]
    page = opened(records, PHONE)
    for record, entry in zip(records, page.locator("nav li").all(), strict=True):
        answer = sections_of(record)[0].answer[0]
        assert answer in entry.inner_text()
        assert answer in page.inner_text(entry.locator("a").get_attribute("href"))
    ids = page.eval_on_selector_all("[id]", "all => all.map(e => e.id)")
    assert len(ids) == len(set(ids))
    assert_fits(page, PHONE)


def test_a_lock_for_two_kinds_of_device_tells_them_apart(opened):
    record, other = (steadyrt.load(H200 / "lock-format-1.json.gz") for _ in range(2))
    other.build.device, record.other_kinds = Device("Other GPU"), [other]
    page = opened(record)
    assert page.inner_text("h1") == record.model.name
    first, second = page.locator("nav li").all_inner_texts()
    assert ("H200" in first, "Other GPU" in second) == (True, True)
    assert len(page.evaluate(CHARTS)) == 2


def elements(page):
    return set(page.eval_on_selector_all("*", "all => all.map(e => e.localName)"))


def test_names_stay_text_on_every_kind_of_page(opened, tmp_path):
    name = " ".join(ODD_NAMES)
    page = opened([renamed(path, name, tmp_path) for path in RECORDINGS])
    assert not elements(page) & {"script", "img", "b"}
    for article in page.locator("article").all():
        assert printable(name) in article.text_content() or "doctor" in article.inner_text()
    assert_fits(page, PHONE)


def test_names_stay_text_in_charts(opened):
    record = steadyrt.load(H200 / "profile-format-1.json.gz")
    record.profiles = record.profiles[:2]
    for profile, names in zip(record.profiles, (ODD_NAMES[:6], ODD_NAMES[6:]), strict=True):
        profile.layers = [type(profile.layers[0])(name, 1.0) for name in names]
    page = opened(record)
    texts = {box["text"] for one in page.evaluate(CHARTS) for box in one["texts"]}
    assert set(map(printable, ODD_NAMES)) <= texts
    assert not elements(page) & {"script", "img", "b"}


def test_a_page_is_the_same_each_time_whatever_matplotlib_was_set_to(tmp_path):
    import matplotlib

    steadyrt.report(RECORD_FORMAT_1, html=tmp_path / "a.html")
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "red"}):
        steadyrt.report(RECORD_FORMAT_1, html=tmp_path / "b.html")
        assert matplotlib.rcParams["svg.fonttype"] == "path"
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_a_sweep_leads_with_the_decision_and_draws_the_limit_and_the_frontier(opened, rng, width):
    planted = configurations(rng)
    record, _ = simulate_sweep(planted, rng, max_p99=1.35 * planted[12].p99_ms)
    page = opened(record, width, title="Which to ship")
    assert_fits(page, width)
    assert page.locator("h1").inner_text() == "Which to ship"
    assert f"{record.best} serves" in page.inner_text("main").partition("Result")[0]
    plot = chart(page, "Comparison")
    assert page.locator("table").first.bounding_box()["y"] < plot["box"]["y"]
    assert {"frontier", "limit", "best", "p99, ms", "items/s"} <= {t["text"] for t in plot["texts"]}
    (limit,) = (path for path in drawn(plot, "dasharray") if path["height"] > 100)
    ring = max(drawn(plot, "fill-opacity: 0"), key=lambda path: (path["width"] > 12, path["y"]))
    assert middle(ring, "x") < limit["x"]


@pytest.mark.parametrize("name", ODD_NAMES)
def test_a_sweeps_names_stay_text(opened, rng, tmp_path, name):
    steadyrt.save(simulate_sweep(configurations(rng)[:2], rng)[0], tmp_path / "s.json")
    record = renamed(tmp_path / "s.json", name, tmp_path)
    record.best, record.item_name = record.configs[0].name, name
    record.configs[0].fresh_runs = record.configs[0].runs
    page = opened(record)
    assert not page.locator("main script, main img, main b#x").count()
    assert_fits(page, PHONE)
