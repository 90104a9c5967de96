"""Transformers for Pipelines."""

from skpas.preprocessing.checker import ZeroCellChecker
from skpas.preprocessing.recoder import PASRecoder

__all__ = ["PASRecoder", "ZeroCellChecker"]
