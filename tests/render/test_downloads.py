"""Charts and tables are downloaded in a browser, and opened in LibreOffice."""

import base64
import csv
import re
import subprocess
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pytest
from PIL import Image

import evenhand as eh
from evenhand._render.pages.page import Page, as_html
from evenhand._render.tables.table import ABSENT, TextTable, bounds, number, with_bounds
from evenhand.v1.results_pb2 import Estimate
from tests.support.boards import batch
from tests.support.pages import HOSTILE, PHONE, downloaded, report_of, section, with_pages
from tests.support.simulation import by_category, meetings
from tests.support.tools import tool

pytestmark = pytest.mark.slow

SLIDE = """<?xml version="1.0" encoding="UTF-8"?>
<office:document {spaces} office:version="1.3"
  office:mimetype="application/vnd.oasis.opendocument.presentation">
<office:body><office:presentation><draw:page>
<draw:frame svg:x="0pt" svg:y="0pt" svg:width="{width}pt" svg:height="{height}pt">
<draw:image draw:mime-type="image/svg+xml"><office:binary-data>{picture}</office:binary-data>
</draw:image></draw:frame></draw:page></office:presentation></office:body></office:document>
"""
SPACES = {"office": "office", "draw": "drawing", "svg": "svg-compatible"}
BOXES = """texts => texts.map(text => {
  const { left, top, right, bottom } = text.getBoundingClientRect();
  return [text.textContent.trim(), [left, top, right, bottom]];
})"""


@pytest.fixture(scope="module")
def convert(tmp_path_factory):
    profile = f"-env:UserInstallation={tmp_path_factory.mktemp('profile').as_uri()}"

    def run(program, kind, paths, *flags):
        command = [tool(program), profile, "--headless", *flags, "--convert-to", kind]
        subprocess.run([*command, "--outdir", paths[0].parent, *paths], check=True, timeout=120)
        return [path.with_suffix(f".{kind}") for path in paths]

    return run


@pytest.fixture(scope="module")
def fit():
    votes = meetings(0, range(4), range(4), np.array([0, 0.8, -0.4, 0.2]), 200)
    return eh.run_local(eh.Fit(eh.Comparisons(**votes), baseline="m0"))


def on_a_slide(svg, path):
    # A pixel is 0.75 points, both in a browser and in the slide's picture.
    root = ElementTree.fromstring(svg)
    size = {side: 0.75 * float(root.get(side)) for side in ("width", "height")}
    spaces = (
        f'xmlns:{k}="urn:oasis:names:tc:opendocument:xmlns:{v}:1.0"' for k, v in SPACES.items()
    )
    picture = base64.b64encode(svg.encode()).decode()
    path.with_suffix(".svg").write_text(svg, "utf-8")
    path.write_text(SLIDE.format(spaces=" ".join(spaces), picture=picture, **size))
    return path


def visible_texts(visit, png):
    """For each text of the SVG, whether the slide has dark letters on light paper in its place."""
    page = visit(png.with_suffix(".svg"))
    picture = Image.open(png).convert("L")
    found = {}
    for text, box in page.locator("text").evaluate_all(BOXES):
        ink = np.array(picture.crop([round(edge) for edge in box])) < 170
        is_inked = 0.03 < ink.mean() < 0.5 and ink.any(0).mean() > 0.4
        # A name that has run into its figure ends early.
        is_whole = "\xa0" not in text or ink[:, -5:].any()
        found[" ".join(text.split())] = is_inked and is_whole
    return found


def test_a_chart_on_an_impress_slide_shows_its_names_title_and_key(visit, convert, fit, tmp_path):
    report = report_of(fit, tmp_path, name="nightly")
    light, dark = visit(report), visit(report, color_scheme="dark", **PHONE)
    charts = [downloaded(dark, each, "Download SVG") for each in dark.locator(".chart").all()]
    assert charts == [downloaded(light, e, "Download SVG") for e in light.locator(".chart").all()]
    # Impress paints an outline over its letters. That shows that this test can see hidden text.
    charts.append(charts[0].replace('class="label"', 'stroke="#fff" stroke-width="4"'))
    slides = [on_a_slide(svg, tmp_path / f"{n}.fodp") for n, svg in enumerate(charts)]
    rates, curve, outlined = (visible_texts(visit, p) for p in convert("loimpress", "png", slides))
    names = {f"{m} {fit.standing(m).vs_baseline.estimate:.1%}" for m in ("m1", "m2", "m3")}
    assert {*rates} > {*names, "Chance of beating m0", "Estimate and interval", "Raw rate"}
    assert {*curve} > {"How often A wins, by difference in length", "Raw", "Fitted", "Adjusted"}
    assert [text for text, is_visible in (rates | curve).items() if not is_visible] == []
    assert {text for text, is_visible in outlined.items() if not is_visible} == names


def test_so_does_a_boards_chart_of_ratings_over_time(visit, convert, cluster, tmp_path):
    cluster.worker()
    gateway, port = with_pages(cluster)
    with gateway.client() as client:
        for n in range(2):
            client.board("live").add(batch(n))
            client.board("live").result(timeout=60)
    page = visit(f"http://127.0.0.1:{port}/boards/live/ratings", color_scheme="dark")
    svg = downloaded(page, page.locator(".chart"), "Download SVG")
    (slide,) = convert("loimpress", "png", [on_a_slide(svg, tmp_path / "ratings.fodp")])
    texts = visible_texts(visit, slide)
    assert {text.split()[0].strip(":,") for text in texts} > {"Ratings", "new", "old", "Revision"}
    assert [text for text, is_visible in texts.items() if not is_visible] == []


def csv_rows(page, title):
    text = downloaded(page, section(page, title), "Download CSV")
    return list(csv.DictReader(text.splitlines(), quoting=csv.QUOTE_NONNUMERIC))


def test_a_csv_has_the_results_own_numbers_each_in_a_column(visit, fit, tmp_path):
    page = visit(report_of(fit, tmp_path))
    for row, own in zip(csv_rows(page, "Leaderboard"), fit.leaderboard, strict=True):
        assert [row[f"Rank{part}"] for part in ("", " best", " worst")] == [
            own.rank,
            own.rank_best,
            own.rank_worst,
        ]
        assert row["Rating"] == pytest.approx(own.rating.estimate, rel=1e-5)
        ends = pytest.approx([own.vs_baseline.low, own.vs_baseline.high], rel=1e-5)
        found = [row["95% interval low"], row["95% interval high"]]
        assert found == (["", ""] if own.model == "m0" else ends)
    for row, lead in zip(csv_rows(page, "Head to head"), fit.summary.leads, strict=True):
        found = [row["Lead"], row["95% interval low"]]
        assert found == pytest.approx([lead.points.estimate, lead.points.low], rel=1e-5)


def test_no_report_has_a_figure_that_downloads_as_text(visit, fit, data, tmp_path):
    votes = eh.Comparisons(**by_category(0, {"chat": 0.8, "code": 0.2}, 100))
    split = eh.run_local(eh.Fit(votes, baseline="old", by_category=True))
    judges = eh.read(data / "vicuna80_judges.csv")
    audit = eh.run_local(eh.Audit(judges, families=data / "vicuna80_families.toml"))
    for result, decision in ((fit, None), (split, eh.gate(split, "new")), (audit, None)):
        page = visit(report_of(result, tmp_path, decision=decision))
        # What each button would save. Chromium holds back a long run of downloads.
        for text in page.locator(".table").evaluate_all("tables => tables.map(asCsv)"):
            header, *rows = csv.reader(text[1:].splitlines(), quoting=csv.QUOTE_NONNUMERIC)
            texts = {cell for row in rows for cell in row if cell and isinstance(cell, str)}
            figures = [each for each in texts if re.fullmatch(r"[-+–'\d.,%()/ to]*\d[%)]*", each)]
            assert figures == [] or header == ["Option", "Value"]


def test_calc_reads_numbers_as_numbers_and_users_text_as_text(visit, convert, tmp_path):
    gap = Estimate(estimate=-12.345, low=-233.25, high=340.5)
    names = [*HOSTILE[:2], "-1+1", "@SUM(1)", "a;=1+1"]
    cells = [number(0.63349, ".1%"), bounds(gap, "+.0f"), with_bounds(gap, ".0f") + " !"]
    header = ["Model", "=1+1", "Interval", "Gap", "Votes", "Unknown"]
    table = TextTable("Mixed", header, [[name, *cells, "1,234", ABSENT] for name in names])
    (tmp_path / "page.html").write_text(as_html(Page("", "", blocks=[table])), "utf-8")
    page = visit(tmp_path / "page.html")
    (tmp_path / "table.csv").write_text(downloaded(page, page, "Download CSV"), "utf-8")
    (book,) = convert("localc", "xlsx", [tmp_path / "table.csv"], "--infilter=CSV:44/59,34,76")
    sheet = openpyxl.load_workbook(book).active
    assert "f" not in {cell.data_type for row in sheet for cell in row}
    headings, *rows = sheet.values
    assert headings[2:8] == (
        "Interval low",
        "Interval high",
        "Gap",
        "Gap low",
        "Gap high",
        "Gap note",
    )
    assert [row[0].removeprefix("'") for row in rows] == names
    assert rows[0][1:] == (0.63349, -233.25, 340.5, -12.345, -233.25, 340.5, "!", 1234, None)
