"""Escaping of text for pdflatex, and estimation of its typeset width."""

import re
import unicodedata

_GREEK_LOWERCASE = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma sigma tau "
    "upsilon varphi chi psi omega"
)
_NAMED_SYMBOLS = {
    "ΓΔΘΛΞΠΣΥΦΨΩ": "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega",
    "ϕϑϵϱϖµ∆∑∏∂ℓ∞√": "phi vartheta epsilon varrho varpi mu Delta Sigma Pi partial ell infty surd",
    "≥⩾≧≤⩽≦≠≈∼≡≪≫∝∈": "geq geq geq leq leq leq neq approx sim equiv ll gg propto in",
    "±∓×÷·⋅∙∗∩∪∅✓✔✗✘": "pm mp times div cdot cdot bullet ast cap cup emptyset surd surd times times",
    "→←↑↓↔⇒⇐⇔": "to gets uparrow downarrow leftrightarrow Rightarrow Leftarrow Leftrightarrow",
    "●○△▽★«»": "bullet circ triangle bigtriangledown star ll gg",
}
_MATH_COMMANDS = {
    **{chr(ord("α") + i): name if name == "o" else f"\\{name}" for i, name in enumerate(_GREEK_LOWERCASE.split())},
    **{
        char: f"\\{name}"
        for chars, names in _NAMED_SYMBOLS.items()
        for char, name in zip(chars, names.split(), strict=True)
    },
    **{char: f"\\mathrm{{{base}}}" for char, base in zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True)},
    **{char: f"^{{{base}}}" for char, base in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿᵀ", "0123456789+-nT", strict=True)},
    **{char: f"_{{{base}}}" for char, base in zip("₀₁₂₃₄₅₆₇₈₉₊₋ᵢⱼₖ", "0123456789+-ijk", strict=True)},
    **{"−": "-", "‖": r"\|", "′": "'", "″": "''", "°": r"^\circ", "⁄": "/"},
    **{"½": r"\frac{1}{2}", "¼": r"\frac{1}{4}", "¾": r"\frac{3}{4}"},
}
_MATH_ACCENTS = {"\u0301": "acute", "\u0308": "ddot", "\u0302": "hat", "\u0304": "bar", "\u0303": "tilde"}
_TEXT_ESCAPES = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    # After \\ or \midrule, a bare [ or * would be parsed as an optional argument or a starred form.
    **{char: f"{{{char}}}" for char in "[]*"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "`": r"\textasciigrave{}", "…": r"\dots{}", "„": ",{},"},
    **{"–": r"\textendash{}", "—": r"\textemdash{}", "\xa0": "~", "\u2009": r"\,", "\u202f": r"\,"},
    "\u200b": r"\allowbreak{}",
}
_CHARACTER = re.compile(".[\u0300-\u036f]*")
_LIGATURE_START = re.compile(r"([-',])(?=\1)")
_WIDTHS = {
    **dict.fromkeys(" .,:;'!|ijlf[]", 0.62),
    **dict.fromkeys("()rst-I", 0.8),
    **dict.fromkeys("bdhnpukqvxy", 1.1),
    **dict.fromkeys("mw%<>=+&#@", 1.65),
    **dict.fromkeys("MW∞—", 2.0),
}


def escape_text(text: str) -> str:
    """Escape markup and ligatures, and replace the Greek letters and symbols that pdflatex lacks with commands."""
    escaped = _CHARACTER.sub(lambda match: _escape_character(match[0]), unicodedata.normalize("NFC", text))
    return _LIGATURE_START.sub(r"\1{}", escaped)


def _escape_character(character: str) -> str:
    """Escape a base character with its combining marks. Letters of other scripts are left for XeLaTeX."""
    if character in _TEXT_ESCAPES or character.isascii():
        return _TEXT_ESCAPES.get(character, character)
    base, *marks = list(unicodedata.normalize("NFD", character))
    if character in _MATH_COMMANDS:
        base, marks = character, []
    is_latin_statistic = len(character) > 1 and base.isascii() and base.isalpha()  # Such as x with a bar.
    if (base in _MATH_COMMANDS or is_latin_statistic) and set(marks) <= _MATH_ACCENTS.keys():
        command = _MATH_COMMANDS.get(base, base)
        for mark in marks:
            command = f"\\{_MATH_ACCENTS[mark]}{{{command}}}"
        return f"\\ensuremath{{{command}}}"
    if (equivalent := unicodedata.normalize("NFKC", character)) != character:
        return escape_text(equivalent)
    return "".join(_TEXT_ESCAPES.get(code_point, code_point) for code_point in character)


def estimate_width(text: str) -> float:
    """Return the approximate width of `text` in Computer Modern, in units of the width of a digit."""
    return sum(_WIDTHS.get(char, 1.5 if char.isupper() or char > "\u0370" else 1) for char in text if char != "\u200b")
