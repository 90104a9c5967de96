"""Fixtures for the tests of reports."""

import pytest
from matplotlib.figure import Figure


@pytest.fixture
def skip_rasterization(monkeypatch):
    """Build each plot, but skip rasterization, which is slow."""
    monkeypatch.setattr(Figure, "savefig", lambda *arguments, **options: None)
