"""In the pickle of an estimator, what it knows of its fits goes as a model's pickle does."""

from typing import Any

from sklearn.base import BaseEstimator


class PackedFits(BaseEstimator):
    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        # In the middle of a refit, the design is the new fit's and the facts are still the old's.
        if "_facts" in state and state["_design"] is state["_facts"][0]["schema"].design:
            from logitry.fitted.pickles import pack

            state["_packed"] = [pack(facts) for facts in state.pop("_facts")]
            # The facts hold these too.
            del state["_design"], state["report_"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_packed" in state:  # The pickles of 0.1.0 hold the facts themselves.
            from logitry.fitted.pickles import unpack

            state = dict(state)
            fits = [unpack(*packed) for packed in state.pop("_packed")]
            for facts in fits:
                del facts["coef"], facts["intercept"]
            reports = tuple(facts["report"] for facts in fits)
            state["_facts"], state["_design"] = fits, fits[0]["schema"].design
            state["report_"] = reports if len(reports) > 1 else reports[0]
        super().__setstate__(state)
