"""One self-contained HTML page, in which all text is escaped."""

import base64
import io
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from jaxnet.storage.atomic import PathLike, replacing


class Picture(NamedTuple):
    figure: Figure
    caption: str


class Listing(NamedTuple):
    text: str


Block: TypeAlias = str | Listing | Picture | pd.DataFrame


class Section(NamedTuple):
    """A heading over paragraphs, code, pictures and tables."""

    heading: str
    blocks: Sequence[Block]


def write_page(path: PathLike, title: str, sections: Sequence[Section]) -> None:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    content = [(heading, [_describe(block) for block in blocks]) for heading, blocks in sections]
    html = environment.get_template("page.html").render(title=title, sections=content)
    with replacing(path) as scratch:
        scratch.write_text(html, encoding="utf-8")


def _describe(block: Block) -> dict[str, Any]:
    if isinstance(block, Picture):
        png = io.BytesIO()
        block.figure.savefig(png, format="png", dpi=130)
        return {"png": base64.b64encode(png.getvalue()).decode(), "caption": block.caption}
    if isinstance(block, pd.DataFrame):
        return {"columns": list(block), "rows": block.astype(object).to_numpy().tolist()}
    return {"code": block.text} if isinstance(block, Listing) else {"text": block}
