import pytest


@pytest.fixture
def their_estimator():
    """scikit-learn's own ridge, solved to the last digits."""
    from sklearn.linear_model import LogisticRegression

    return lambda **options: LogisticRegression(solver="newton-cg", tol=1e-10, **options)
