"""Makes links that leave docs/, such as ../examples/demo.py, work in the built site.

Each file or folder that is linked to gets a page under repository/: Markdown is rendered, other
text is highlighted, and a folder is listed. So the site needs neither a checkout nor a web host.
"""

import html
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from docutils import nodes  # type: ignore[import-untyped]
from markdown_it import MarkdownIt
from mdit_py_plugins.anchors.index import anchors_plugin
from pygments.lexers import find_lexer_class_for_filename  # type: ignore[import-untyped]
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.highlighting import PygmentsBridge
from sphinx.util import logging
from sphinx.util.osutil import relative_uri

DOCS = Path(__file__).resolve().parents[1]
ROOT = DOCS.parent
# Other pages could not show these, so they are copied as they are.
IMAGES = {".svg", ".png", ".jpg", ".gif"}
# Pygments takes a .h file for C.
LIKE = {".h": ".cpp", ".cuh": ".cu"}

logger = logging.getLogger(__name__)


def is_manual_page(path: Path) -> bool:
    return path.is_relative_to(DOCS) and path.suffix == ".md"


def address_of(path: Path) -> str:
    """Where a file or a folder of the repository is, from the site's root."""
    if is_manual_page(path):
        return path.relative_to(DOCS).with_suffix(".html").as_posix()
    # Web hosts hide folders such as .ci.
    name = "/".join(["repository", *(part.lstrip(".") for part in path.relative_to(ROOT).parts)])
    if path.is_dir():
        return f"{name}/index.html"
    return name if path.suffix in IMAGES else f"{name}.html"


def link(source: Path, target: Path, anchor: str = "") -> str:
    return relative_uri(address_of(source), address_of(target)) + (f"#{anchor}" if anchor else "")


def redirect_links(app: Sphinx, doctree: nodes.document) -> None:
    """Replaces the links that MyST would offer as downloads, or could not resolve."""
    page = Path(app.env.doc2path(app.env.docname))
    linked = app.env.metadata[app.env.docname].setdefault("repository_links", [])
    for node in list(doctree.findall(nodes.Element)):
        is_link = isinstance(node, addnodes.pending_xref | addnodes.download_reference)
        if not is_link or node["reftype"] != "myst":
            continue
        name, _, anchor = node["reftarget"].partition("#")
        if node.get("refdomain") == "doc":  # MyST has made it a document's name.
            target, anchor = DOCS / f"{name}.md", node["reftargetid"]
        else:
            target = page.parent / name
        target = Path(os.path.normpath(target))
        if name and target.exists() and target.is_relative_to(ROOT) and not is_manual_page(target):
            linked.append(target)
            text = node.children[0].children
            uri = link(page, target, anchor)
            node.replace_self(nodes.reference("", "", *text, refuri=uri, internal=True))


def section_id(app: Sphinx, target: Path, anchor: str) -> str:
    """A page of the manual gives its headings other ids than GitHub's anchors."""
    if not (anchor and is_manual_page(target)):
        return anchor
    slugs = app.env.metadata[target.relative_to(DOCS).with_suffix("").as_posix()]["myst_slugs"]
    if anchor not in slugs:
        logger.warning("%s has no heading #%s", target, anchor)
        return anchor
    return str(slugs[anchor][1])


def render_markdown(app: Sphinx, path: Path, linked: list[Path]) -> str:
    parser = MarkdownIt("commonmark").enable("table").use(anchors_plugin, max_level=6)
    parser.add_render_rule(
        "fence", lambda _, tokens, i, *__: highlight(tokens[i].content, tokens[i].info or "text")
    )
    parser.add_render_rule(
        "code_block", lambda _, tokens, i, *__: highlight(tokens[i].content, "text")
    )
    tokens = parser.parse(path.read_text(encoding="utf-8"))
    for token in (each for block in tokens for each in (block, *(block.children or ()))):
        if token.type in ("table_open", "code_inline"):
            token.attrSet("class", "docutils" if token.type == "table_open" else "literal")
        for attribute in token.attrs.keys() & {"href", "src"}:
            url = urlsplit(str(token.attrs[attribute]))
            if url.scheme or not url.path:
                continue
            target = Path(os.path.normpath(path.parent / url.path))
            if not target.exists():
                logger.warning("%s links to %s, which does not exist", path, url.path)
                continue
            linked.append(target)
            token.attrSet(attribute, link(path, target, section_id(app, target, url.fragment)))
    return str(parser.renderer.render(tokens, parser.options, {}))


def render_folder(path: Path, linked: list[Path]) -> str:
    entries = sorted(each for each in path.iterdir() if not each.name.startswith((".", "__pyc")))
    linked += entries
    items = (f'<li><a href="{link(path, e)}">{html.escape(e.name)}</a></li>' for e in entries)
    return f"<ul>{''.join(items)}</ul>"


def render_source(path: Path) -> str:
    lexer = find_lexer_class_for_filename(path.with_suffix(LIKE.get(path.suffix, path.suffix)).name)
    text = path.read_text(encoding="utf-8", errors="replace")
    return highlight(text, lexer.aliases[0] if lexer else "text")


def highlight(text: str, language: str) -> str:
    block = PygmentsBridge().highlight_block(text, language, force=True)
    return f'<div class="highlight-{html.escape(language)} notranslate">{block}</div>'


def collect_pages(app: Sphinx) -> Iterator[tuple[str, dict[str, str], str]]:
    """The pages that the manual links to, and those that they link to in turn."""
    pages = app.env.metadata.values()
    linked = [path for page in pages for path in page.get("repository_links", ())]
    seen = set()
    while linked:
        path = linked.pop()
        if path in seen or is_manual_page(path):
            continue
        seen.add(path)
        if path.suffix in IMAGES:
            copy = Path(app.outdir) / address_of(path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
            continue
        title = html.escape(path.relative_to(ROOT).as_posix())
        if path.suffix == ".md":
            body = render_markdown(app, path, linked)
        else:
            content = render_folder(path, linked) if path.is_dir() else render_source(path)
            body = f"<h1>{title}</h1>{content}"
        yield address_of(path).removesuffix(".html"), {"title": title, "body": body}, "page.html"


def setup(app: Sphinx) -> dict[str, bool]:
    # Before Sphinx's own listener, which would copy the downloads.
    app.connect("doctree-read", redirect_links, priority=400)
    app.connect("html-collect-pages", collect_pages)
    return {"parallel_read_safe": True}
