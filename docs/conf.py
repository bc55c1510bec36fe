"""The manual as a site: ``sphinx-build -W --keep-going docs build/site``."""

import re
from pathlib import Path

from numpydoc.xref import DEFAULT_LINKS

import bayesval

project = "bayesval"
author = "The bayesval developers"
release = version = bayesval.__version__

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
templates_path = ["reference/templates"]
exclude_patterns = ["reference/templates", "tables"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
smartquotes = False  # quoted values get copied into code

default_role = "py:obj"  # in a docstring, `validate` links to its page
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give the types in words
autosummary_imported_members = True
numpydoc_show_class_members = False
numpydoc_xref_param_type = True
numpydoc_xref_ignore = "all"  # of the words in a type, only these link:
answers = Path(__file__).with_name("reference").joinpath("answers.rst").read_text()
names = [*bayesval.__all__, *bayesval.static.__all__, *bayesval.studies.__all__]
numpydoc_xref_aliases = {
    name: f":obj:`.{name}`"
    for name in [*names, *re.findall(r"~.*\.(\w+)", answers)]
    if name[0].isupper()
} | {word: word for word in DEFAULT_LINKS}  # these would lead to other sites
toc_object_entries_show_parents = "hide"

html_theme = "pydata_sphinx_theme"
html_title = f"bayesval {release}"
html_theme_options = {"navbar_center": []}
html_sidebars = {"**": ["all-pages"]}
html_static_path = ["reference/style"]
html_css_files = ["site.css"]
html_show_copyright = False
html_show_sourcelink = False


def link_names(app, page, source):
    """Link each name in the tables of api.md, which stays plain Markdown for the repository."""
    if page == "api":
        linked = re.sub(r"(?m)^\| `([\w.]+)` \|", r"| {py:obj}`\1 <bayesval.\1>` |", source[0])
        source[0] = linked + "\n```{toctree}\n:hidden:\n\nreference/index\n```\n"


def hide_constructor(app, what, name, member, options, signature, returns):
    """Users never build a result, so a class shows its arguments only if it documents them."""
    if what == "class" and "Parameters\n" not in (member.__doc__ or ""):
        return "", None
    return None


def describe_methods(app, what, name, member, options, lines):
    """A mapping has no docstring of its own."""
    if member is bayesval.studies.METHODS:
        keys = ", ".join(f'``"{key}"``' for key in member)
        lines[:] = [
            "Every built-in `Method`, by name.",
            "",
            f"The names are {keys}. See :doc:`/studies` for each one's score and rule.",
        ]


def setup(app):
    app.connect("source-read", link_names)
    app.connect("autodoc-process-signature", hide_constructor, priority=400)
    app.connect("autodoc-process-docstring", describe_methods)
