"""A gate's decision for a terminal, for a pull request, and for a CI system's test report."""

import re
from xml.etree import ElementTree

from evenhand._core.gate.boundary import MOST_PROMPTS
from evenhand._core.gate.forecast import likely_end
from evenhand._core.text import counted, printable, quoted
from evenhand._render.tables.table import TextTable, bounds, figure
from evenhand.v1.results_pb2 import CategoryDecision, CheckOutcome, GateDecision


def sentences(decision: GateDecision) -> list[str]:
    """The decision with its reason, and then what would settle it."""
    lines = [f"{decision.decision.upper()}: {decision.reason}."]
    # With gold, the reason itself sets labels against votes.
    needed = 0 if "settle it" in decision.reason else decision.prompts_needed
    if needed >= MOST_PROMPTS:
        lines.append("The estimate is too near the bar for more prompts to settle it.")
    elif needed:
        more = counted(needed, "more prompt")
        lines.append(f"About {more} would settle it, as {likely_end(decision)} if the rate holds.")
    return lines + [f"Waived {each.code}: {each.overrode}." for each in decision.waivers]


def tables(decision: GateDecision) -> list[TextTable]:
    """The decision's cross-checks and its categories, where it has them."""
    return [
        *([check_table(decision)] if decision.checks else []),
        *([category_table(decision)] if decision.categories else []),
    ]


def check_table(decision: GateDecision) -> TextTable:
    checks = decision.checks
    columns = {
        "Cross-check": [check.name for check in checks],
        "Beats baseline": [figure(check, "vs_baseline", ".1%") for check in checks],
        "Interval": [bounds(check.vs_baseline, ".1%") for check in checks],
        "Holds": [_holds(check, decision) for check in checks],
        "Code": [check.code for check in checks],
    }
    note = "Each is another fair way to read the same votes, and a pass must hold in all of them."
    if any(check.weak for check in checks):
        note += " A weak one need only not lie wholly below the bar."
    plot = {"plot": [check.vs_baseline for check in checks], "plot_mark": decision.at_least}
    texts = ("Cross-check", "Holds", "Code")
    return TextTable.of_columns("Cross-checks", columns, texts, note, **plot)


def _holds(check: CheckOutcome, decision: GateDecision) -> str:
    if check.holds:
        return "yes (weak)" if check.weak else "yes"
    return "no (waived)" if check.code in decision.allowed else "no"


def category_table(decision: GateDecision) -> TextTable:
    parts = decision.categories
    columns = {
        "Category": [part.category for part in parts],
        "Beats baseline": [figure(part, "vs_baseline", ".1%") for part in parts],
        "Interval": [bounds(part.vs_baseline, ".1%") for part in parts],
        "Raw": [figure(part, "raw_rate", ".1%") for part in parts],
        "Decision": [part.decision for part in parts],
    }
    note = (
        f"A category fails when its interval is wholly below {decision.category_at_least:.1%}. The "
        "intervals are widened to hold for all categories at once; an undecided one blocks nothing."
    )
    return TextTable.of_columns("By category", columns, ("Category", "Decision"), note)


def as_markdown(decision: GateDecision) -> str:
    """Names go in code spans, where GitHub makes no link, mention or markup of them."""
    names = [
        decision.candidate,
        decision.baseline,
        *(part.category for part in decision.categories),
    ]
    names += [check.subject for check in decision.checks if check.subject]
    _, *advice = sentences(decision)
    title = f"{_code(decision.candidate)} against {_code(decision.baseline)}"
    blocks = [
        f"### {decision.decision.upper()}: {title}",
        _prose(decision.reason, names) + ".",
        *(_prose(line, names) for line in advice),
    ]
    for table in tables(decision):
        rows = [
            table.header,
            [":--" if n in table.text_columns else "--:" for n in range(len(table.header))],
        ]
        rows += [[_code(name).replace("|", "\\|"), *cells] for name, *cells in table.rows]
        blocks += ["\n".join(f"| {' | '.join(row)} |" for row in rows), table.note]
    # They can name any model, and an indented block holds any text as it is.
    blocks += [f"    {printable(f'{each.code}: {each.message}')}" for each in decision.warnings]
    return "\n\n".join(blocks)


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if text != text.strip("` ") else ""
    return f"{fence}{padding}{printable(text)}{padding}{fence}"


def _prose(sentence: str, names: list[str]) -> str:
    """The sentence with each quoted name as code, and the rest free of markup."""
    code = {quoted(name): _code(name) for name in names}
    known = "|".join(map(re.escape, sorted(code, key=len, reverse=True)))
    parts = re.split(f"({known})", sentence)
    return "".join(
        code.get(part) or re.sub(r"[\\`*<\[&]|\b_|_\b", r"\\\g<0>", part) for part in parts
    )


def as_junit(decision: GateDecision) -> str:
    """One test case for the whole and one for each category. Only a pass of the whole is green."""
    title = _xml_text(f"{decision.candidate} against {decision.baseline}")
    suite = ElementTree.Element("testsuite", name=f"evenhand gate: {title}")

    def add(name: str, part: GateDecision | CategoryDecision, when_undecided: str) -> None:
        case = ElementTree.SubElement(suite, "testcase", classname="evenhand.gate", name=name)
        reason = _xml_text(part.reason)
        if tag := {"fail": "failure", "inconclusive": when_undecided}.get(part.decision):
            ElementTree.SubElement(case, tag, message=reason).text = f"{part.decision}: {reason}"
        ElementTree.SubElement(case, "system-out").text = reason

    add(title, decision, when_undecided="error")
    properties = ElementTree.Element("properties")
    for name, rate, interval, holds, _ in check_table(decision).rows:
        value = f"{rate} ({interval}); holds: {holds}"
        ElementTree.SubElement(properties, "property", name=f"cross-check: {name}", value=value)
    for waiver in decision.waivers:
        name, value = f"waived: {waiver.code}", _xml_text(waiver.overrode)
        ElementTree.SubElement(properties, "property", name=name, value=value)
    for part in decision.categories:
        add(f"{title}, in {_xml_text(part.category)}", part, when_undecided="skipped")
    suite.set("tests", str(len(suite)))
    for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(total, str(len(suite.findall(f"*/{tag}"))))
    if len(properties):
        suite.insert(0, properties)
    warnings = [_xml_text(f"{each.code}: {each.message}") for each in decision.warnings]
    ElementTree.SubElement(suite, "system-err").text = "\n".join(warnings)
    document = ElementTree.Element("testsuites")
    document.append(suite)
    ElementTree.indent(document)
    # In ASCII it is right whatever encoding standard output has.
    return str(ElementTree.tostring(document, "us-ascii"), "ascii")


def _xml_text(text: str) -> str:
    """XML cannot hold control characters, nor these two, even as references."""
    return printable(text).translate({0xFFFE: "\\ufffe", 0xFFFF: "\\uffff"})
