"""A report as JUnit XML: a suite for each device and stack, and a test case for each cell."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from harness.protocol import Status
from harness.report import troubles, wording
from harness.report.matrix import result
from harness.report.survey import Survey
from harness.results.cells import Cell
from harness.text import printable

_NOT_XML = re.compile("[\ufffe\uffff]")


def render(survey: Survey) -> str:
    root = Element("testsuites", name="harness")
    for setup in survey.layout.setups:
        suite = SubElement(root, "testsuite", name=_clean(setup.title))
        suite.extend([_case(survey, cell, setup.title) for cell in setup.cells])
    if survey.skipped:
        suite = SubElement(root, "testsuite", name="Skipped records")
        for each in survey.skipped:
            case = SubElement(suite, "testcase", classname="records", name=_clean(str(each.path)))
            SubElement(case, "skipped", message=_clean(each.reason))
    for element in (root, *root):
        for total, tag in {
            "tests": "testcase",
            "failures": "failure",
            "skipped": "skipped",
        }.items():
            element.set(total, str(len(element.findall(f".//{tag}"))))
        element.set("errors", "0")
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _clean(text: str) -> str:
    return _NOT_XML.sub("\ufffd", printable(text))


def _case(survey: Survey, cell: Cell, suite: str) -> Element:
    case = Element("testcase", classname=_clean(suite), name=_clean(survey.layout.name(cell)))
    if seconds := cell.metric("wall_seconds"):
        case.set("time", f"{seconds:.3f}")
    if cell.status is Status.INTERRUPTED:
        SubElement(case, "skipped", message=str(cell.status))
    elif cell.failed:
        run = next(run for run in cell.failed if run.record.status is cell.status)
        facts = dict(troubles.failure_facts(run))
        message = f"{', '.join(wording.failures(cell))}: {facts.get('cause', '')}"
        evidence = run.record.failure.evidence if run.record.failure else ()
        lines = [*(f"{name}: {fact}" for name, fact in facts.items()), *evidence]
        failure = SubElement(case, "failure", type=str(cell.status), message=_clean(message))
        failure.text = _clean("\n".join(lines))

    entry = result(cell)
    lines = [" ".join([entry.text, ", ".join(entry.notes)]).strip()]
    lines += [f"{warning.code}: {warning.message}" for warning in cell.warnings]
    if slow := survey.slow_cards.get(cell):
        lines.append(f"slow card: {-slow.ratio.percent:.0f}% slower than its twins")
    SubElement(case, "system-out").text = _clean("\n".join(lines))
    return case
