"""What all our pages share: escaping, one style sheet, and the script that sorts their tables."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from kubetrial.report.summary import number, span
from kubetrial.report.units import labelled


def render_page(package: str, **context: object) -> str:
    """Render the `page.html.jinja` of a package as one file that fetches nothing."""
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"labelled": labelled, "number": number, "span": span}
    return environment.from_string(_read(package, "page.html.jinja")).render(
        context,
        style=Markup(_read(__package__, "page.css")),
        script=Markup(_read(__package__, "page.js")),
    )


def _read(package: str, name: str) -> str:
    return files(package).joinpath(name).read_text(encoding="utf-8")
