"""Lazy imports of optional dependencies."""

from importlib import import_module
from types import ModuleType

from skpas.exceptions import MissingExtraError


def import_optional_dependency(module_name: str, extra: str = "report") -> ModuleType:
    """Import a module that an extra provides, or raise `MissingExtraError` with the install command."""
    try:
        return import_module(module_name)
    except ImportError as error:
        raise MissingExtraError(
            f"This feature needs the module {module_name!r}, which cannot be imported ({error}). It comes with the "
            f'{extra!r} extra: in a clone of skpas, run pip install ".[{extra}]".',
            "missing_extra",
        ) from error
