"""Pages as HTML that fetches nothing. A file also has script, which only adds to it."""

import re
from base64 import b64encode
from collections.abc import Container
from functools import cache
from hashlib import sha256
from importlib.resources import files
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from longpole.render.blocks import Chart, Explorer, Page, Title
from longpole.render.links import MENTION, linked
from longpole.render.packs import Packs
from longpole.render.text import unbroken
from longpole.units import printable

_HINTS = re.compile("<title>[^<]*</title>")
_LINKS = re.compile(r"</?a\b[^>]*>")
# A name or a command in backticks. SQL to be pasted needs its own, as in delta.`/path` and
# `my-table`, so those stay. The page's script uses the same pattern.
_CODE = re.compile(r"(?<![\w.`])`([\w.$<>*]+|longpole [\w -]+)`(?!\.?[\w`])", re.ASCII)
_SCRIPTS = ("blocks.js", "tables.js", "zoom.js", "page.js")


def fragment(page: Page) -> str:
    """For a notebook's output.

    Jupyter strips <style> and <svg> from the outputs of a notebook that is not trusted.
    So the layout that matters is inline, and each chart also comes as an image, which the style
    sheet hides.
    """
    return _render("fragment.html", page, addresses=(), packs=None)


def document(page: Page) -> str:
    explorer = next((block for block in page if isinstance(block, Explorer)), None)
    packs, script = Packs(), _script()
    tabs, stubs = packs.of(explorer) if explorer else ([], [])
    return _render(
        "document.html",
        page,
        addresses=explorer.addresses() if explorer else (),
        packs=packs,
        tabs=tabs,
        stubs=stubs,
        left_out=explorer.left_out({stub.address for stub in stubs}) if explorer else "",
        mention=MENTION.pattern,
        code=_CODE.pattern,
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def _render(template: str, page: Page, **values: object) -> str:
    title = next((block.text for block in page if isinstance(block, Title)), "Longpole")
    html = _environment().get_template(template).render(values, page=page, title=title)
    # As character references, it reads the same in whatever encoding it is saved.
    return html.encode("ascii", "xmlcharrefreplace").decode()


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("longpole.render"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(styles=_styles, as_image=_as_image)
    environment.filters.update(prose=_prose, marks=_marks)
    return environment


def _prose(text: str, addresses: Container[str]) -> Markup:
    code = Markup("<code>{}</code>").format
    pieces = enumerate(_CODE.split(printable(text)))
    return Markup().join(code(each) if at % 2 else _words(each, addresses) for at, each in pieces)


def _words(text: str, addresses: Container[str]) -> Markup:
    pieces = linked(unbroken(text), addresses)
    link = Markup('<a href="#{}">{}</a>').format
    return Markup().join(link(to, piece) if to else escape(piece) for piece, to in pieces)


def _marks(chart: Chart, with_links: object) -> Markup:
    return Markup(chart.marks if with_links else _LINKS.sub("", chart.marks))


def _as_text(value: object) -> object:
    return printable(value) if type(value) is str else value


@cache
def _styles(name: str) -> Markup:
    source = _environment().get_template(name).render()
    return Markup(" ".join(re.sub(r"/\*.*?\*/", "", source, flags=re.DOTALL).split()))


@cache
def _script() -> Markup:
    folder = files("longpole.render") / "scripts"
    return Markup("{\n" + "".join((folder / name).read_text("ascii") for name in _SCRIPTS) + "}")


def _as_image(chart: Chart) -> str:
    """An image cannot see the page's colours, so its ink is a grey that shows on both."""
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {chart.width} {chart.height}"'
        f' class="lp-svg" color="#808893"><style>'
        f"{_styles('charts.css')} svg{{--lp-faint:1;--lp-deep:.26}}</style>"
        f"{_HINTS.sub('', str(_marks(chart, False)))}</svg>"
    )
    return "data:image/svg+xml," + quote(svg, safe=" =/:;,.(){}-")
