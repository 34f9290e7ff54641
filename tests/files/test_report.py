"""The report, in a real browser."""

import pytest
from playwright.sync_api import sync_playwright

import evenhand as eh
from tests.service.jobs import votes
from tests.tools import tool

pytestmark = pytest.mark.slow

HOSTILE = ["</script><img src=x onerror=alert(1)>", "<b>bold</b> & co", "007"]


@pytest.fixture(scope="module")
def browser():
    program = tool("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def opened(browser, result, tmp_path):
    eh.write_report(result, tmp_path / "report.html")
    page, troubles = browser.new_page(), []
    page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
    page.on("pageerror", troubles.append)
    page.on(
        "request", lambda request: request.url.startswith("file:") or troubles.append(request.url)
    )
    page.goto((tmp_path / "report.html").as_uri())
    page.wait_for_function(
        "() => [...document.querySelectorAll('.chart')].every(c => c.querySelector('.point'))"
    )
    assert troubles == []
    return page, [
        chart.locator(".scatterlayer .point").count() for chart in page.locator(".chart").all()
    ]


def test_a_fit_of_real_votes(browser, data, tmp_path):
    result = eh.run_local(eh.Fit(eh.read(data / "alpacaeval2.parquet"), baseline="claude-2"))
    page, points = opened(browser, result, tmp_path)
    assert points == [58, 2 * 58, len(result.summary.length_curve), 1]
    assert "EXTRAPOLATED" in page.locator(".warning").inner_text()
    assert "claude-2" in page.locator("section").last.inner_text()


def test_an_audit_of_real_votes(browser, data, tmp_path):
    task = eh.Audit(eh.read(data / "vicuna80_judges.csv"), families=data / "vicuna80_families.toml")
    assert opened(browser, eh.run_local(task), tmp_path)[1] == [5, 15]


def test_two_hundred_models_all_get_a_label(browser, tmp_path):
    page, points = opened(browser, eh.run_local(eh.Fit(votes(40_000, 200))), tmp_path)
    assert points[0] == page.locator(".chart").first.locator(".ytick").count() == 200


def test_names_stay_text(browser, tmp_path):
    given = eh.Comparisons(HOSTILE * 4, (HOSTILE[1:] + HOSTILE[:1]) * 4, [1, 1, 0] * 4)
    result = eh.run_local(eh.Fit(given, baseline=HOSTILE[0]))
    page, _ = opened(browser, result, tmp_path)
    labels = page.locator(".chart").first.locator(".ytick").all_text_contents()
    assert [label.strip() for label in labels] == HOSTILE
    assert page.locator("td:nth-child(2)").all_inner_texts()[:3] == HOSTILE
    assert page.locator("img").count() == 0
    assert "<img" not in result._repr_html_()
    assert "&lt;b&gt;bold" in result._repr_html_()
    assert result.to_pandas().model.tolist() == HOSTILE
