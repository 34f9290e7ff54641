"""A gate's decision for a terminal, for a pull request, and for a CI system's test report."""

import re
from dataclasses import replace
from typing import Literal
from xml.etree import ElementTree

from evenhand._core.gate.boundary import MOST_PROMPTS
from evenhand._core.gate.combining import with_parts
from evenhand._core.gate.forecast import likely_end
from evenhand._core.text import counted, printable, quoted
from evenhand._render.tables.fit_tables import on_criterion
from evenhand._render.tables.left_out import LEAD, left_out_sentences
from evenhand._render.tables.settings import settings_phrase
from evenhand._render.tables.table import TextTable, bounds, figure
from evenhand.v1.results_pb2 import CategoryDecision, CheckOutcome, GateDecision

_OF_RULES = ("Decided under ", "Loosened: ", LEAD)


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
    lines += left_out_sentences(decision)
    lines += [f"Waived {each.code}: {each.overrode}." for each in decision.waivers]
    if decision.policy:
        lines.append(f"Decided under {quoted(decision.policy)}: {settings_phrase(decision.rules)}.")
    return lines + [f"Loosened: {each}." for each in decision.loosened]


def tables(decision: GateDecision) -> list[TextTable]:
    """The decision's candidates, criteria, cross-checks and categories, where it has them."""
    found = [_parts_table(decision, "Candidate"), _parts_table(decision, "Criterion")]
    for each in decision.criteria or [decision]:
        for table in (check_table(each), category_table(each)):
            found.append(on_criterion(table, each.criterion) if decision.criteria else table)
    if len(decision.candidates) > 1:
        found[1:] = [replace(t, title=f"{t.title}, for {decision.candidate}") for t in found[1:]]
    return [table for table in found if table.rows]


def _parts_table(decision: GateDecision, kind: Literal["Candidate", "Criterion"]) -> TextTable:
    parts = decision.candidates if kind == "Candidate" else decision.criteria
    columns = {
        kind: [getattr(part, kind.lower()) for part in parts],
        "Beats baseline": [figure(part, "vs_baseline", ".1%") for part in parts],
        "Interval": [bounds(part.vs_baseline, ".1%") for part in parts],
        "Bar": [f"{part.at_least:.1%}" for part in parts],
        "Decision": [part.decision for part in parts],
    }
    title, note = "Criteria", "Criteria are never pooled. Each must clear its own bar."
    if kind == "Candidate":
        title = "Candidates"
        note = "Only the best must pass." if decision.best else "All must pass."
        if decision.criteria:
            columns["On"] = [part.criterion for part in parts]
            note += " A candidate's figures are of the criterion on which it does worst."
    if any(part.blocked_by for part in parts):
        columns["Stopped by"] = [" ".join(part.blocked_by) for part in parts]
    return TextTable.of_columns(title, columns, (kind, "Decision", "On", "Stopped by"), note)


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
    return TextTable.of_columns(
        "The gate in each category", columns, ("Category", "Decision"), note
    )


def as_markdown(decision: GateDecision) -> str:
    """Names go in code spans, where GitHub makes no link, mention or markup of them."""
    names = [decision.baseline, decision.policy]
    for each in with_parts(decision):
        names += [each.candidate, each.criterion, *(part.category for part in each.categories)]
        names += [check.subject for check in each.checks]
    names = list(filter(None, names))
    _, *advice = sentences(decision)
    title = f"{_code(decision.candidate)} against {_code(decision.baseline)}"
    blocks = [
        f"### {decision.decision.upper()}: {title}",
        _prose(decision.reason, names) + ".",
        # These can quote any option, and an indented block holds any text as it is.
        *(
            f"    {printable(line)}" if line.startswith(_OF_RULES) else _prose(line, names)
            for line in advice
        ),
    ]
    for table in tables(decision):
        aligned = [":--" if n in table.text_columns else "--:" for n in range(len(table.header))]
        named = [n for n, heading in enumerate(table.header) if n == 0 or heading == "On"]
        rows = [
            [_code(cell).replace("|", "\\|") if n in named else cell for n, cell in enumerate(row)]
            for row in table.rows
        ]
        lines = (f"| {' | '.join(row)} |" for row in (table.header, aligned, *rows))
        if decision.criteria or decision.candidates:
            blocks.append(f"#### {_code(table.title)}")
        blocks += ["\n".join(lines), table.note]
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
    """A test case for the whole, and for each part that must pass. Only a pass is green."""
    title = _xml_text(f"{decision.candidate} against {decision.baseline}")
    suite = ElementTree.Element("testsuite", name=f"evenhand gate: {title}")

    def add(name: str, part: GateDecision | CategoryDecision, when_undecided: str) -> None:
        case = ElementTree.SubElement(suite, "testcase", classname="evenhand.gate", name=name)
        reason = _xml_text(part.reason)
        if tag := {"fail": "failure", "inconclusive": when_undecided}.get(part.decision):
            ElementTree.SubElement(case, tag, message=reason).text = f"{part.decision}: {reason}"
        ElementTree.SubElement(case, "system-out").text = reason

    of_all = decision.candidates and not decision.best
    add(
        f"All candidates against {_xml_text(decision.baseline)}" if of_all else title,
        decision,
        "error",
    )
    properties = ElementTree.Element("properties")

    def record(name: str, value: str) -> None:
        ElementTree.SubElement(properties, "property", name=_xml_text(name), value=_xml_text(value))

    for each in decision.criteria or [decision]:
        where = f" on {each.criterion}" if decision.criteria else ""
        for name, rate, interval, holds, _ in check_table(each).rows:
            record(f"cross-check: {name}{where}", f"{rate} ({interval}); holds: {holds}")
    for waiver in decision.waivers:
        record(f"waived: {waiver.code}", waiver.overrode)
    record("rules", settings_phrase(decision.rules))
    for sentence in left_out_sentences(decision):
        record("left out", sentence)
    for loosening in decision.loosened:
        record("loosened", loosening)
    for candidate in [decision] if decision.best else decision.candidates or [decision]:
        for each in (candidate, *candidate.criteria):
            name = f"{each.candidate} against {each.baseline}"
            name += f", on {each.criterion}" if each is not candidate else ""
            if each is not decision:
                add(_xml_text(name), each, when_undecided="error")
            for part in () if each.criteria else each.categories:
                add(_xml_text(f"{name}, in {part.category}"), part, when_undecided="skipped")
    suite.set("tests", str(len(suite)))
    for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(total, str(len(suite.findall(f"*/{tag}"))))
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
