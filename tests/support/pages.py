"""What the tests of reports and of the service's pages share."""

from axe_playwright_python.sync_playwright import Axe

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


def rows_of(page, title):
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
