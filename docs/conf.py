"""Sphinx settings. The source directory is the repository's root, so that links work here as they do in a clone."""

from narxsweep import __version__

project, release = "narxsweep", __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/index"
include_patterns = ["*.md", "docs/*.md", "docs/*.rst"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 4
default_role = "literal"
autodoc_typehints = "none"  # the docstrings give the types
autodoc_member_order = "bysource"
napoleon_use_ivar = True


def setup(app: object) -> None:
    from pygments.lexers import TextLexer
    from sphinx.highlighting import lexers

    lexers["output"] = TextLexer()
