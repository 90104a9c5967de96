"""The table and the diagnostic that report zero cells."""

from skpas._diagnostics import Diagnostic, to_diagnostic
from skpas._model.zero_cells import ZeroCellResult
from skpas._utils.text import format_list
from skpas.table import Table


def build_zero_cell_table(result: ZeroCellResult) -> Table:
    """Tabulate the zero cells, with notes on separation and on the categories to merge."""
    consequence = _describe_consequence(result)
    notes = [consequence, _describe_merging(result)] if result.cells else ["There are no zero cells.", consequence]
    if result.unobserved_categories:
        notes.append(f"No swallow at all is in category {format_list(result.unobserved_categories, 'or')}.")
    columns = {name: [cell[k] for cell in result.cells] for k, name in enumerate(("term", "level", "category"))}
    return Table(columns, title="Zero cells", notes=notes)


def build_zero_cell_diagnostic(result: ZeroCellResult) -> Diagnostic:
    """Return the record that `ZeroCellChecker` raises or emits."""
    cells = format_list(
        (f'category {category} where {term} = "{level}"' for term, level, category in result.cells), "or"
    )
    message = f"No swallow is in {cells}. {_describe_consequence(result)}"
    hint = to_diagnostic(_describe_merging(result))
    return Diagnostic(
        message, "zero_cells", hint, hint.render_text("cli"), severity="warning", cells=tuple(result.cells)
    )


def _describe_consequence(result: ZeroCellResult) -> str:
    separated_models = [name for name, is_separated in result.separated.items() if is_separated]
    is_binary = sum(map(len, result.merged_categories)) == 2
    models = "binary" if is_binary else format_list(separated_models or result.separated)
    if separated_models:
        return f"Maximum likelihood fails for the {models} model, which then uses Firth's penalty."
    return f"Maximum likelihood works for the {models} model."


def _describe_merging(result: ZeroCellResult) -> str:
    if result.scheme is not None:
        hint, cli_hint = f"Use scheme={result.scheme.name!r}.", f'Use --scheme "{result.scheme.name}".'
        return Diagnostic("Merging categories leaves no zero cell.", "suggested_scheme", hint, cli_hint)
    if len(result.merged_categories) == 1:
        return "No merging of categories fills every cell, so consider merging levels instead."
    groups = " | ".join(", ".join(map(str, group)) for group in result.merged_categories)
    return f"Merging the categories as {groups} leaves no zero cell."
