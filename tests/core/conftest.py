import pytest

from logitry.core import library


@pytest.fixture(params=library.usable_instruction_sets())
def instruction_set(request, monkeypatch):
    """Run on each build of the core that this processor can."""
    monkeypatch.setattr(library, "active", library.load(request.param))
