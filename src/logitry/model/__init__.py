"""The fitted model, its file, its summary and its evaluation."""

from logitry.model.model import Model, load

__all__ = ["Model", "load"]
