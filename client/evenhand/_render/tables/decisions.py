"""A gate's decision for a terminal, for a pull request, and for a CI system's test report."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal
from xml.etree import ElementTree

from evenhand._core.gate.boundary import MOST_PROMPTS
from evenhand._core.gate.codes import Code
from evenhand._core.gate.combining import records_waivers, waived_codes, with_parts
from evenhand._core.gate.forecast import likely_end
from evenhand._core.gate.verdict import FAIL, INCONCLUSIVE, PASS
from evenhand._core.text import counted, joined, listed, printable, quoted
from evenhand._render.tables.commands import Commands
from evenhand._render.tables.fit_tables import CROSS_CHECKS, on_criterion
from evenhand._render.tables.left_out import LEAD, left_out_sentences
from evenhand._render.tables.settings import settings_phrase
from evenhand._render.tables.table import ABSENT, TextTable, bounds, figure, number, side_of
from evenhand.v1.results_pb2 import CategoryDecision, CheckOutcome, GateDecision, Waiver

_OF_RULES = ("Decided under ", "Loosened: ", LEAD)
MOST_NAMED = 3


def verdict(decision: GateDecision) -> str:
    """The decision in a few words: on whom, where, and whether it needed a waiver."""
    alike = [part for part in decision.candidates if part.decision == decision.decision]
    names = [part.candidate for part in alike if not decision.best] or [decision.candidate]
    who, s = listed(names, MOST_NAMED), "s" if len(names) == 1 else ""
    where = ""
    if len(names) == 1 and decision.decision != PASS:
        if criteria := [p.criterion for p in decision.criteria if p.decision == decision.decision]:
            where = f" on {listed(criteria, MOST_NAMED)}"
        if len(criteria) < 2 and (failed := _categories_that_fail_it(decision)):
            where += f" in {listed(failed, MOST_NAMED)}"
    baseline = quoted(decision.baseline)
    if decision.decision == FAIL:
        return f"FAIL: {who} fall{s} short against {baseline}{where}."
    if decision.decision != PASS:
        return f"INCONCLUSIVE: these votes do not clear {who}{where}."
    codes = waived_codes(decision)
    waived = f", with {joined(codes)} waived" if codes else ""
    return f"PASS: {who} clear{s} the bar against {baseline}{waived}."


def _categories_that_fail_it(decision: GateDecision) -> list[str]:
    """Its failed categories, unless they were waived or it is below the bar overall too."""
    if Code.CATEGORY_REGRESSED in decision.allowed or decision.vs_baseline.high < decision.at_least:
        return []
    return [part.category for part in decision.categories if part.decision == FAIL]


def has_losses_to_read(decision: GateDecision) -> bool:
    """Whether it did not pass, and loses the votes as they were cast, overall or in a category."""
    if decision.decision == PASS or (decision.HasField("raw_votes") and not decision.raw_votes):
        return False
    bars: list[tuple[GateDecision | CategoryDecision, float]] = [(decision, decision.at_least)]
    bars += [(p, decision.category_at_least) for p in decision.categories if p.decision == FAIL]
    return any(part.HasField("raw_rate") and part.raw_rate < bar for part, bar in bars)


def sentences(decision: GateDecision) -> list[str]:
    """The decision with its reason, and then what explains it and what would settle it."""
    lines = [f"{decision.decision.upper()}: {decision.reason}."]
    if decision.explanation:
        where = f"On {quoted(decision.criterion)}, " if decision.criteria else ""
        lines.append(f"{where}{decision.explanation}.")
    if decision.provisional:
        lines.append(
            "The figure is provisional, as one of the two models has only won or only lost. Go by "
            "the interval, and not by the estimate."
        )
    # With gold, the reason itself sets labels against votes.
    needed = 0 if "settle it" in decision.reason else decision.prompts_needed
    if needed >= MOST_PROMPTS:
        lines.append("The estimate is too near the bar for more prompts to settle it.")
    elif needed:
        more = counted(needed, "more prompt")
        lines.append(f"About {more} would settle it, as {likely_end(decision)} if the rate holds.")
        if not decision.anytime:
            lines[-1] += " That figure is without --anytime."
    if needed and _looks_equal(decision):
        lines.append(
            "The two models look about equal, and an equal model is not meant to pass this bar. "
            "If it is enough to be not much worse, choose a lower bar for your releases."
        )
    lines += left_out_sentences(decision)
    lines += [f"Waived {each.code}{where}: {each.overrode}." for each, where in _waivers(decision)]
    if decision.allowed and not records_waivers(decision):
        codes = joined(decision.allowed)
        lines.append(
            f"This decision allowed {codes}. The version that made it did not record whether that "
            "overrode anything."
        )
    if decision.policy:
        lines.append(f"Decided under {quoted(decision.policy)}: {settings_phrase(decision.rules)}.")
    return lines + [f"Loosened: {each}." for each in decision.loosened]


def _looks_equal(decision: GateDecision) -> bool:
    """Whether the bar is 50%, and the estimate is within two points of it and fairly sure."""
    rate = decision.vs_baseline
    is_narrow = rate.high - rate.low < 0.15
    return decision.at_least == 0.5 and is_narrow and abs(rate.estimate - 0.5) < 0.02


def _waivers(decision: GateDecision) -> Iterator[tuple[Waiver, str]]:
    """Each objection that was overridden, with the candidates and criteria that it was about."""
    of_several = len(decision.candidates) > 1 and not decision.best
    for waiver in decision.waivers:
        parts = [
            p for p in (decision.candidates if of_several else [decision]) if waiver in p.waivers
        ]
        where = f" for {listed(part.candidate for part in parts)}" if of_several else ""
        criteria = [c.criterion for part in parts for c in part.criteria if waiver in c.waivers]
        yield waiver, where + (f" on {listed(dict.fromkeys(criteria))}" if criteria else "")


def tables(decision: GateDecision) -> list[TextTable]:
    """The decision's candidates, criteria, categories and cross-checks, where it has them."""
    found = []
    for each in decision.criteria or [decision]:
        for table in (category_table(each), check_table(each)):
            found.append(on_criterion(table, each.criterion) if decision.criteria else table)
    return parts_tables(decision) + _of_its_candidate(decision, found)


def parts_tables(decision: GateDecision) -> list[TextTable]:
    candidates = [_parts_table(decision, "Candidate")] if decision.candidates else []
    return candidates + _of_its_candidate(decision, [_parts_table(decision, "Criterion")])


def _of_its_candidate(decision: GateDecision, found: list[TextTable]) -> list[TextTable]:
    """The tables that have rows. Among several candidates, their titles say whose they are."""
    whose = f", for {decision.candidate}" if len(decision.candidates) > 1 else ""
    return [replace(table, title=table.title + whose) for table in found if table.rows]


def _parts_table(decision: GateDecision, kind: Literal["Candidate", "Criterion"]) -> TextTable:
    parts = decision.candidates if kind == "Candidate" else decision.criteria
    columns = {
        kind: [getattr(part, kind.lower()) for part in parts],
        "Beats baseline": [figure(part, "vs_baseline", ".1%") for part in parts],
        "Interval": [bounds(part.vs_baseline, ".1%") for part in parts],
        "Bar": [number(part.at_least, ".1%") for part in parts],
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
    if any(part.waivers for part in parts):
        columns["Waived"] = [" ".join(waived_codes(p)) for p in parts]
    if any(notes := list(map(_part_notes, parts))):
        columns["Notes"] = notes
    texts = (kind, "Decision", "On", "Stopped by", "Waived", "Notes")
    return TextTable.of_columns(title, columns, texts, note)


def _part_notes(part: GateDecision) -> str:
    """What its figures do not show."""
    flags = {
        "fails in a category": _categories_that_fail_it(part),
        "provisional": part.provisional,
        f"widened for {part.best_of} models": part.best_of > 1,
    }
    return ", ".join(filter(flags.get, flags))


def check_table(decision: GateDecision) -> TextTable:
    checks = decision.checks
    columns = {
        "Cross-check": [check.name for check in checks],
        "Beats baseline": [figure(check, "vs_baseline", ".1%") for check in checks],
        "Interval": [bounds(check.vs_baseline, ".1%") for check in checks],
        "Holds": [_holds(check, decision) for check in checks],
    }
    # A code names a cause, which a check has only if it stood in the way of a pass.
    causes = {*decision.blocked_by, *(waiver.code for waiver in decision.waivers)}
    codes = [check.code if not check.holds and check.code in causes else "" for check in checks]
    if any(codes):
        columns["Code"] = codes
    note = (
        "Each cross-check estimates the rate again, under another assumption or from a part of "
        "the votes. It holds if its interval clears the bar. A pass needs all of them to hold."
    )
    is_moot = causes.isdisjoint(check.code for check in checks)
    if is_moot and decision.vs_baseline.low < decision.at_least:
        note += " Here the main interval does not clear the bar, so they do not decide anything."
    if decision.best_of > 1:
        note += f" The intervals are widened for the best of {decision.best_of} models."
    if any(check.weak for check in checks):
        note += (
            " A check marked weak has too little evidence to decide alone, so it holds unless its "
            "interval is wholly below the bar."
        )
    plot = {"plot": [check.vs_baseline for check in checks], "plot_mark": decision.at_least}
    texts = ("Cross-check", "Holds", "Code")
    return TextTable.of_columns(CROSS_CHECKS, columns, texts, note, **plot)


def _holds(check: CheckOutcome, decision: GateDecision) -> str:
    # A code that was allowed overrode this check only if the candidate was heading for a pass.
    was_waived = not check.holds and any(
        each.code == check.code and each.overrode.startswith(check.reading)
        for each in decision.waivers
    )
    remark = " (waived)" if was_waived else " (weak)" if check.weak else ""
    return ("yes" if check.holds else "no") + remark


def category_table(decision: GateDecision) -> TextTable:
    parts = decision.categories
    is_waived = Code.CATEGORY_REGRESSED in decision.allowed

    def raw(part: CategoryDecision) -> str:
        """With no votes between the two, `raw_rate` is against other models, and is left out."""
        is_direct = part.raw_votes or not decision.HasField("raw_votes")
        return figure(part, "raw_rate", ".1%") if is_direct else ABSENT

    columns = {
        "Category": [part.category for part in parts],
        "Beats baseline": [figure(part, "vs_baseline", ".1%") for part in parts],
        "Interval": [bounds(part.vs_baseline, ".1%") for part in parts],
        "Raw": list(map(raw, parts)),
        "Raw votes": [figure(part, "raw_votes", ",") for part in parts],
        "Decision": [
            part.decision + (" (waived)" if is_waived and part.decision == FAIL else "")
            for part in parts
        ],
    }
    note = (
        f"A category fails when its interval is wholly below {decision.category_at_least:.1%}. The "
        "intervals are widened to hold for all categories at once. Raw is the share that the "
        "candidate won of the votes between the two models."
    )
    if not decision.HasField("raw_votes"):
        del columns["Raw votes"]
    if decision.met_others:
        note += " Beats baseline also rests on their votes against other models."
    if any(notes := [_category_notes(part, decision) for part in parts]):
        columns["Notes"] = notes
    texts = ("Category", "Decision", "Notes")
    return TextTable.of_columns("The gate in each category", columns, texts, note)


def _category_notes(part: CategoryDecision, decision: GateDecision) -> str:
    """Says why a category is inconclusive where its interval alone would have decided it."""
    notes = ["provisional"] if part.provisional else []
    if part.decision == INCONCLUSIVE and side_of(part.vs_baseline, decision.category_at_least):
        codes = [code for code in Code if f" {code}: " in part.reason]
        notes.append(f"in doubt: {', '.join(codes)}" if codes else "too few prompts to decide")
    return ", ".join(notes)


def as_markdown(decision: GateDecision, steps: Commands | None = None) -> str:
    """Names go in code spans, where GitHub makes no link, mention or markup of them."""
    names = [decision.baseline, decision.policy]
    for each in with_parts(decision):
        names += [each.candidate, each.criterion, *(part.category for part in each.categories)]
        names += [check.subject for check in each.checks]
    names = list(filter(None, names))
    _, *advice = sentences(decision)
    of_all = len(decision.candidates) > 1 and not decision.best
    who = counted(len(decision.candidates), "candidate") if of_all else _code(decision.candidate)
    title = f"{who} against {_code(decision.baseline)}"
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
    for step in steps.commands if steps else ():
        blocks += [f"{step.purpose}:", f"    {step.line}"]
    blocks += [steps.note] if steps and steps.note else []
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


def as_junit(decision: GateDecision, steps: Commands | None = None) -> str:
    """A test case for the whole, and for each part that must pass. Only a pass is green."""
    title = _xml_text(f"{decision.candidate} against {decision.baseline}")
    suite = ElementTree.Element("testsuite", name=f"evenhand gate: {title}")

    def add(name: str, part: GateDecision | CategoryDecision, when_undecided: str) -> None:
        case = ElementTree.SubElement(suite, "testcase", classname="evenhand.gate", name=name)
        reason = _xml_text(part.reason)
        if tag := {"fail": "failure", "inconclusive": when_undecided}.get(part.decision):
            ElementTree.SubElement(case, tag, message=reason).text = f"{part.decision}: {reason}"
        lines = [part.reason, *(sentences(part)[1:] if isinstance(part, GateDecision) else ())]
        if steps and part is decision:
            lines += [f"{step.purpose}: {step.line}" for step in steps.commands]
        ElementTree.SubElement(case, "system-out").text = "\n".join(map(_xml_text, lines))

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
        for name, rate, interval, holds, *_ in check_table(each).rows:
            record(f"cross-check: {name}{where}", f"{rate} ({interval}); holds: {holds}")
    for waiver, where in _waivers(decision):
        record(f"waived: {waiver.code}{where}", waiver.overrode)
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
