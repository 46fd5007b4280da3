"""The public face of a fit."""

from logitry.model.model import Model, load
