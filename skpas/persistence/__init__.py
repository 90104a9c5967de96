"""Saved models: a JSON format that holds no training row, and that loading never executes as code."""

from skpas.persistence.model_file import load_model, save_model

__all__ = ["load_model", "save_model"]
