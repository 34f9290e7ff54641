"""What the tests of reports and of the service's pages share."""

from axe_playwright_python.sync_playwright import Axe

import evenhand as eh
from tests.support.cluster import free_port

HOSTILE = ["</script><img src=x onerror=alert(1)>", '=HYPERLINK("x") & <b>co', "007"]
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


def names_in(table):
    return table.locator("tbody th:visible").all_inner_texts()


def serious_faults(page):
    found = Axe().run(page).response["violations"]
    return [
        (fault["id"], fault["nodes"][0]["html"])
        for fault in found
        if fault["impact"] in ("serious", "critical")
    ]


def fits_its_screen(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def with_pages(cluster, *flags):
    """A gateway that serves pages, and their port."""
    port = free_port()
    gateway = cluster.gateway("--http", f"127.0.0.1:{port}", "--data-dir", cluster.folder, *flags)
    return gateway, port


def listed_rows(table):
    """Each row that is shown, as its cells' text by heading."""
    return table.locator("table").evaluate(
        """({ rows: [head, ...rows] }) => rows.filter((row) => row.checkVisibility()).map((row) =>
            Object.fromEntries([...row.cells].map((cell, n) =>
                [head.cells[n].textContent, cell.textContent.trim()])))"""
    )


def report_of(result, folder, **options):
    eh.write_report(result, folder / "report.html", **options)
    return folder / "report.html"


def downloaded(page, part, button):
    with page.expect_download() as download:
        part.get_by_role("button", name=button).click()
    return download.value.path().read_text("utf-8-sig")


def rows_by_name(page, title):
    """A table as {its row's name: {heading: cell}}."""
    rows = section(page, title).locator("tbody tr")
    return dict(
        rows.evaluate_all(
            """rows => rows.map(row => [
                row.querySelector("th").textContent.trim(),
                Object.fromEntries([...row.querySelectorAll("td[data-label]")].map(
                    cell => [cell.dataset.label, cell.textContent.trim()])),
            ])"""
        )
    )
