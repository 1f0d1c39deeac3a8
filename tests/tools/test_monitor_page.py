"""The report and the live page in Chromium, on made-up results whose picture is known."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from tests.browser import HTML_NAME, chromium, pixels, visit
from tests.live import wait_for
from tests.publications import block, health
from wasn_spp.node_daemon.published import Network, Welcome
from wasn_spp.node_daemon.results.partial import State
from wasn_spp.node_daemon.results.writer import ResultWriter
from wasn_spp.tools.monitor import report
from wasn_spp.tools.monitor.report import MAX_CELLS, cell_size, write_report
from wasn_spp.tools.monitor.server import Monitor

TWO_HOURS = 450_000  # frames


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def report_of(folder, publications, **state):
    writer = ResultWriter(folder, State(16000, **state))
    for publication in publications:
        writer.feed(publication)
    writer.close()
    return write_report(folder).as_uri()


def inked(page, lane, canvas="spp"):
    """Which pixels of a lane differ from the background."""
    return np.abs(pixels(page, f".{canvas}", lane) - np.array([0xF5, 0xF6, 0xF9]) / 255).sum(2) > 0.1


def hall(count=50, seed=0):
    """Devices scattered in a square, each hearing its nearest, with a breadth-first tree."""
    places = np.random.default_rng(seed).random((count, 2))
    distances = np.linalg.norm(places[:, None] - places, axis=2)
    parents, order = {0: None}, [0]
    for index in order:
        for other in np.flatnonzero(distances[index] < 0.3).tolist():
            if parents.setdefault(other, f"dev{index:02}") and other not in order:
                order.append(other)
    devices = [
        health(
            f"dev{index:02}",
            parents[index],
            [f"dev{other:02}" for other in np.flatnonzero(row < 0.3) if other != index],
            membership={talker: float(1 / (0.01 + row[talker])) for talker in range(1, 5)},
        )
        for index, row in enumerate(distances)
    ]
    return Network("dev00", 0.0, tuple(devices))


@pytest.mark.parametrize("cells", [MAX_CELLS, 600_000])
def test_the_report_draws_speech_at_its_time_and_frequency(browser, tmp_path, monkeypatch, cells):
    monkeypatch.setattr(report, "MAX_CELLS", cells)
    blocks = (block(n, {1: float(100 <= n < 200), 2: float(n >= 900)}) for n in range(1000))
    name = f"</script>{HTML_NAME}"
    network = Network(name, 0.0, (health(name, membership={2: 1.0}),))
    url = report_of(tmp_path, [network, *blocks], names={2: name}, stats={"warnings": [name]})
    with visit(browser, url) as page:
        expect(page.locator("#speakers .name")).to_have_text(["t1", name])
        expect(page.locator("#devices tbody th")).to_have_text([name])
        expect(page.locator("#notices .warning")).to_have_text([name])
        expect(page.locator(".talked")).to_have_text(["spoke 6 s · 50%"] * 2)
        assert not page.locator("img, b").count()
        rows, columns = (inked(page, 0).any(axis) for axis in (1, 0))
        assert rows[-1] and rows.mean() == pytest.approx(0.25, abs=0.02)
        # The report opens on 24 s, from 1 s before the first words.
        assert np.flatnonzero(columns)[[0, -1]] / len(columns) * 24 == pytest.approx([1, 7.4], abs=0.15)
        assert not inked(page, 1).any()
        page.click("#timeline", position={"x": page.locator("#timeline").bounding_box()["width"] - 2, "y": 5})
        assert inked(page, 1)[-1].mean() == pytest.approx(6.4 / 24, abs=0.01) and not inked(page, 0).any()
        page.click("#zoom-in")
        assert inked(page, 1)[-1].mean() == pytest.approx(0.4 / 12, abs=0.01)
        box = page.locator(".spp").first.bounding_box()
        page.mouse.move(box["x"] + 0.75 * box["width"], box["y"] + 20)
        page.mouse.down()
        page.mouse.move(box["x"] + 0.5 * box["width"], box["y"] + 20, steps=3)
        assert inked(page, 1)[-1].mean() == pytest.approx(3.4 / 12, abs=0.01)


def test_reports_with_no_talker_and_with_no_spp(browser, tmp_path):
    with visit(browser, report_of(tmp_path / "empty", (block(n, {}) for n in range(50)))) as page:
        expect(page.locator("#nobody strong")).to_have_text("Nobody spoke")
    with visit(browser, report_of(tmp_path / "bare", (block(n, {1: 1.0}) for n in range(50)), keep_spp=False)) as page:
        expect(page.locator("#notices")).to_contain_text("without the per-bin SPP")
        assert inked(page, 0, "activity").all()


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(0, 16), st.integers(1, 12 * TWO_HOURS), st.sampled_from([0, 129, 257]))
def test_no_report_has_more_cells_than_fit(talkers, frames, bins):
    frame_step, bin_step = cell_size(talkers, frames, bins)
    assert talkers * (frames / frame_step) * (bins / bin_step + 1) <= MAX_CELLS
    assert frame_step == 1 or talkers * frames * (bins + 1) > MAX_CELLS


def test_the_most_cells_of_pure_noise_leave_3_of_20_mb_for_turns():
    sample = np.random.default_rng(0).integers(report.LEVELS, size=200_000) / (report.LEVELS - 1)
    assert len(report._packed([sample])) / len(sample) * MAX_CELLS * 4 / 3 < 17e6


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_fifty_devices_stay_apart_and_inside_the_window(browser, tmp_path, width, scheme):
    url = report_of(tmp_path, [hall(), block(0, dict.fromkeys(range(1, 5), 0.0))])
    with visit(browser, url, width, color_scheme=scheme) as page:
        expect(page.locator("#graph g")).to_have_count(50)
        assert page.locator("#graph line.tree").count() == 49
        boxes = page.evaluate(
            "[...document.querySelectorAll('#graph g')].map(g => g.querySelector('text').getBoundingClientRect())"
        )
        for a, b in itertools.combinations(boxes, 2):
            assert abs(a["x"] - b["x"]) >= a["width"] or abs(a["y"] - b["y"]) >= a["height"]
        looks = page.evaluate(
            "['#graph path', '#speakers path', '.named path', '#devices path'].map(paths =>"
            " [...document.querySelectorAll(paths)].map(p => [p.getAttribute('d'), getComputedStyle(p).fill]))"
        )
        shapes, colours = zip(*looks[1], strict=True)
        assert len(set(shapes)) == len(set(colours)) == 4
        assert all(set(map(tuple, look)) == set(map(tuple, looks[1])) for look in looks)
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_header_that_wraps_in_a_low_window_keeps_its_buttons_clear(browser):
    with Monitor("a long title " * 10) as monitor, visit(browser, monitor.url, 980, 400) as page:
        expect(page.locator("#pause")).to_be_visible()
        title, button, below = (page.locator(part).bounding_box() for part in ("h1", "#pause", "main"))
        assert title["y"] + title["height"] <= button["y"] < button["y"] + button["height"] <= below["y"]


def test_the_live_page_marks_lost_blocks_and_joins_merged_talkers(browser):
    with Monitor("test") as monitor, visit(browser, monitor.url) as page:
        expect(page.locator("#phase")).to_have_text("Searching")
        monitor.show(Welcome("dev1", "default", 16000))
        for number in [*range(50), *range(75, 100)]:
            monitor.show(block(number, {1: 0.0, 2: float(number < 50)}))
        expect(page.locator(".lane")).to_have_count(2)
        wait_for(lambda: inked(page, 0).any(0).sum() == 100)  # the hatching of 25 blocks
        assert inked(page, 1)[-1].sum() > 200 > inked(page, 0)[-1].sum()
        monitor.show(block(100, {1: 0.0}, aliases=((2, 1),)))
        expect(page.locator(".lane")).to_have_count(1)
        wait_for(lambda: inked(page, 0)[-1].sum() > 200)
        monitor.finish()
        expect(page.locator("#phase")).to_have_text("Ended")
