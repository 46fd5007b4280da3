import pytest

from logitry.matrices import base


@pytest.fixture(params=["plain", "compiled"])
def route(request, monkeypatch):
    """Send data of any size down the plain array path, or through the kernels."""
    monkeypatch.setattr(base, "KERNEL_WORK", 0 if request.param == "compiled" else 10**18)
