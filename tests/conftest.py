import os
from importlib.metadata import version

# With array-api-compat installed, this release cannot import its own estimator checks otherwise.
if version("scikit-learn").startswith("1.6."):
    os.environ.setdefault("SCIPY_ARRAY_API", "1")
