"""Sphinx settings for the manual."""

import skpas

project = "skpas"
release = skpas.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

default_role = "code"
myst_heading_anchors = 3
smartquotes_action = "D"

autodoc_default_options = {
    "members": True,
    "exclude-members": "get_metadata_routing, set_fit_request, set_score_request",
}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = False
strip_signature_backslash = True  # keeps the underscore of coef_
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"skpas {release}"
html_show_copyright = False
html_theme_options = {"light_css_variables": {"code-font-size": "11.5px"}}
