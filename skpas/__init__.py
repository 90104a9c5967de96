"""scikit-learn estimators for the Penetration-Aspiration Scale.

The public names are listed in ``__init__.pyi``. Each is imported on first use, so that ``skpas --help`` does not import
scikit-learn.
"""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, _public_names = lazy_loader.attach_stub(__name__, __file__)
# A star import must not shadow scikit-learn's modules of the same names.
__all__ = [name for name in _public_names if name not in ("datasets", "exceptions", "metrics", "plots")]
