"""What the likelihood is: the layout of the parameters, the loss and its derivatives."""

from logitry.families.base import CurvedBlock, Family, weigh
from logitry.families.conditional import Conditional
from logitry.families.logit import (
    Logit,
    against_reference,
    likeliest,
    log_probabilities,
    logit,
    per_activation,
    per_class,
    probabilities,
)
from logitry.families.ordinal import Ordinal

# The families of which there can be a model.
Predicting = Logit | Ordinal
