"""A report as one HTML file, with no script and nothing to fetch."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from harness.report import charts, overview
from harness.report.document import Item, Table
from harness.report.survey import Survey
from harness.text import printable


def render(survey: Survey) -> str:
    environment = Environment(
        loader=PackageLoader("harness.report", "formats"),
        autoescape=True,
        finalize=_printable,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.tests["table"] = lambda block: isinstance(block, Table)
    environment.tests["item"] = lambda block: isinstance(block, Item)
    return environment.get_template("report.html.j2").render(
        document=overview.document(survey),
        bar_charts=list(charts.bar_charts(survey)),
        traced_cells=charts.traced_cells(survey),
        most_traced=charts.TRACED_CELLS,
    )


def _printable(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
