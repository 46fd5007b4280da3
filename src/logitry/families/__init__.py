"""What the likelihood is: the layout of the parameters, the loss and its derivatives."""

from logitry.families.base import CurvedBlock, Family, weigh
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
