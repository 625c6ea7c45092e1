"""A report, a stage or a query as GitHub-flavoured Markdown. It says what the text says."""

import re

from longpole.render import blocks
from longpole.render.blocks import Block, Page
from longpole.render.markdown import bullets, escaped, joined, table
from longpole.render.text import flattened

_LIST_OR_RULE = re.compile(r"[-+]|\d+[.)] ")


def to_markdown(page: Page) -> str:
    return joined(*map(_block, flattened(page)))


def _block(block: Block) -> str:
    match block:
        case blocks.Title(text, facts, note):
            lines = (", ".join(facts), f"Note: {note}" if note else "")
            return joined(f"### Longpole: {escaped(text)}", *map(_paragraph, lines))
        case blocks.Verdict(text):
            return f"**{escaped(text)}**"
        case blocks.Notice(label, text):
            return f"> **{escaped(label)}.** {escaped(text)}"
        case blocks.Heading(text):
            return f"#### {escaped(text)}"
        case blocks.Paragraph(text):
            return _paragraph(text)
        case blocks.Bullets(items):
            return bullets(items)
        case blocks.Numbers(items):
            values = [f"{n.value} ({n.change})" if n.change else n.value for n in items]
            return table([number.label for number in items], [values])
        case blocks.Table():
            return _table(block)
        case blocks.Card():
            about = "; ".join(filter(None, (block.worth, *block.facts)))
            fields = (f"- **{label}:** {escaped(text)}" for label, text in block.fields)
            head = f"**{escaped(block.title)}**"
            return joined(head, _paragraph(about), "\n".join(fields), to_markdown(block.blocks))
        case _:
            raise TypeError(f"{block.kind} has no Markdown form")


def _paragraph(text: str) -> str:
    """At the start of a line, these would begin a list or a rule."""
    text = escaped(text)
    return f"&#{ord(text[0])};{text[1:]}" if _LIST_OR_RULE.match(text) else text


def _table(block: blocks.Table) -> str:
    kept = [at for at, column in enumerate(block.columns) if column.holds != "bar"]
    rows = ([_cell(row[at]) for at in kept] for row in block.cells())
    return table([escaped(block.columns[at].label) for at in kept], rows)


def _cell(cell: blocks.Cell) -> str:
    return f"{cell.indent('. ')}{cell.text} {cell.detail}"
