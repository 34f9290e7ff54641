"""Independent versions of the mathematics, built on pandas and statsmodels."""

import numpy as np
import pandas as pd
import statsmodels.api as sm


def median_size(delta):
    return delta[delta != 0].abs().median()


def control_columns(frame, controls, shape="capped", family=None):
    def relative(stem):
        a, b = frame[f"{stem}_a"].astype(float), frame[f"{stem}_b"].astype(float)
        return ((a - b) / (a + b)).fillna(0)

    columns = {}
    if "length" in controls:
        delta = (frame.length_a - frame.length_b).astype(float)
        shapes = {"linear": delta, "tanh": np.tanh(delta / np.sqrt((delta**2).mean()))}
        cap = np.minimum(20 * frame[["length_a", "length_b"]].min(axis=1), 4 * median_size(delta))
        shapes["capped"] = delta.clip(-cap, cap)
        columns["length"] = shapes.get(shape, relative("length"))
    if "style" in controls:
        columns |= {style: relative(style) for style in ("headers", "lists", "bold")}
    if "position" in controls:
        columns["position"] = 1.0
    if "family" in controls:
        a, b, judge = (frame[name].map(family) for name in ("model_a", "model_b", "judge"))
        columns["family"] = (a == judge).astype(float) - (b == judge).astype(float)
    return pd.DataFrame(columns, index=frame.index)


def logistic_fit(frame, columns, clustered=True, groups=None):
    """Estimates and sandwich covariance, for centred utilities and then the columns."""
    models = sorted({*frame.model_a, *frame.model_b})
    sides = {m: (frame.model_a == m) * 1.0 - (frame.model_b == m) for m in models[1:]}
    design = pd.concat([pd.DataFrame(sides), columns], axis=1)
    errors = {"cov_type": "HC0"}
    if clustered:
        groups = frame.prompt_id.to_numpy() if groups is None else groups
        errors = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    glm = sm.GLM(frame.outcome.astype(float), design, family=sm.families.Binomial())
    fitted = glm.fit(tol=1e-12, **errors)
    names = [*models, *columns]
    centre = np.eye(len(names))
    centre[: len(models), : len(models)] -= 1 / len(models)
    centre = centre[:, 1:]
    covariance = pd.DataFrame(centre @ fitted.cov_params().to_numpy() @ centre.T, names, names)
    return pd.Series(centre @ fitted.params.to_numpy(), names), covariance


def parameters(result):
    """A result's estimates, under the same names."""
    effects = {" ".join(filter(None, [e.judge, e.control])): e.coefficient for e in result.effects}
    return {row.model: row.utility for row in result.leaderboard} | effects
