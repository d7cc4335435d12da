"""Settings of `make docs`, which imports the built package, runs Doxygen, and needs no network."""

import re
import subprocess
import sys
from pathlib import Path

from docutils import nodes  # type: ignore[import-untyped]
from sphinx.addnodes import desc_addname, pending_xref
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.environment import BuildEnvironment

import torch_keel

DOCS = Path(__file__).resolve().parent
sys.path.insert(0, str(DOCS / "_sphinx"))

project = "Keel"
version = release = torch_keel.__version__
extensions = [
    "breathe",
    "myst_parser",
    "repository_links",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
]
source_suffix = {".md": "markdown"}
exclude_patterns = ["_sphinx"]

# The pages are plain Markdown, whose links name headings by GitHub's anchors.
myst_heading_anchors = 6
highlight_language = "text"
smartquotes_action = "D"  # Only the dash after a parameter's name. Quotes stay as typed.

# A reference to one of Keel's own names must resolve. Other projects' would need the network.
nitpicky = True
nitpick_ignore_regex = [
    ("py:.*", r"(torch|collections|concurrent|typing)\..*"),
    ("py:.*", r"DTensor|Future|Tensor|[A-Z]\w*Error|bool|dict|float|int|list|object|str|tuple"),
    ("cpp:identifier", r"(std|c10)(::.*)?|keel(::(devices|events|storage))?"),
]

default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented"
autosummary_generate = False
napoleon_numpy_docstring = False
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"

breathe_default_project = "keel"
breathe_domain_by_extension = {"h": "cpp"}
breathe_show_include = False

html_theme = "furo"
html_title = f"Keel {version}"
html_static_path = ["_sphinx/static"]
html_css_files = ["keel.css"]
html_copy_source = False
html_show_copyright = False
copybutton_exclude = ".linenos, .gp, .go"  # Neither prompts nor output are copied.

DOXYFILE = """
INPUT = "{header}"
OUTPUT_DIRECTORY = "{output}"
GENERATE_HTML = NO
GENERATE_LATEX = NO
GENERATE_XML = YES
EXTRACT_ALL = YES
AUTOLINK_SUPPORT = NO
MACRO_EXPANSION = YES
EXPAND_ONLY_PREDEF = YES
PREDEFINED = KEEL_EXPORT=
QUIET = YES
WARN_IF_INCOMPLETE_DOC = NO
WARN_AS_ERROR = YES
"""

# The functions whose pages have an address that follows from their name.
OTHER_MANUALS = {
    r"torch\.(fft\.\w+|i?stft)": "https://docs.pytorch.org/docs/stable/generated/{}.html",
    r"scipy\.\w+\.\w+": "https://docs.scipy.org/doc/scipy/reference/generated/{}.html",
}


def run_doxygen(app: Sphinx, config: Config) -> None:
    output = Path(app.doctreedir) / "doxygen"
    output.mkdir(parents=True, exist_ok=True)
    settings = DOXYFILE.format(header=DOCS.parent / "plugin/include/keel/keel.h", output=output)
    subprocess.run(["doxygen", "-"], input=settings, text=True, check=True)
    config.breathe_projects = {"keel": str(output / "xml")}


def link_to_other_manual(
    app: Sphinx, env: BuildEnvironment, node: pending_xref, text: nodes.Element
) -> nodes.reference | None:
    for pattern, address in OTHER_MANUALS.items():
        if node["reftype"] == "func" and re.fullmatch(pattern, node["reftarget"]):
            return nodes.reference("", "", text, refuri=address.format(node["reftarget"]))
    return None


def hide_private_modules(app: Sphinx, doctree: nodes.document) -> None:
    """A class that functions return, but no public module exports, shows its name alone."""
    for prefix in list(doctree.findall(desc_addname)):
        if "._" in prefix.astext():
            prefix.parent.remove(prefix)


def setup(app: Sphinx) -> None:
    app.connect("config-inited", run_doxygen)
    app.connect("doctree-read", hide_private_modules)
    app.connect("missing-reference", link_to_other_manual)
