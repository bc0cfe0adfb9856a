"""The prior of each coefficient of a node, by itself, as a named distribution in the data's units."""

import numpy as np

from dirinet.core.nodes.base import Distribution
from dirinet.core.nodes.gaussian import GaussianDistribution
from dirinet.core.nodes.ordinal import OrdinalDistribution
from dirinet.core.nodes.poisson import PoissonDistribution
from dirinet.core.nodes.regression import Regression


def marginal_priors(node: Distribution) -> list[str]:
    """In the order of the node's labels."""
    if isinstance(node, GaussianDistribution):
        return _of_gaussian(node)
    if isinstance(node, PoissonDistribution):
        return [f"Gamma(shape {shape:.4g}, rate {rate:.4g})" for shape, rate in zip(*node.prior, strict=True)]
    assert isinstance(node, Regression)
    return _of_regression(node)


def _of_gaussian(node: GaussianDistribution) -> list[str]:
    """With σ² ~ InverseGamma(a, b), cᵀβ is Student's t on 2a degrees of freedom, of scale √(b/a · cᵀΛ⁻¹c)."""
    rows, texts = node.to_coefficients, []
    for mean, precision, a, b in zip(*node.prior, strict=True):
        scales = np.sqrt(b / a * np.diag(rows @ np.linalg.solve(precision, rows.T)))
        centres = np.round((rows @ mean + node.offset) / scales, 9) * scales
        texts += [
            f"Student t({2 * a:g} df, centre {c:z.4g}, scale {s:.4g})"
            for c, s in zip(centres, scales, strict=True)
        ]
        texts.append(f"sd² ~ InverseGamma(shape {a:g}, scale {b * node.child.scale.spread**2:.4g})")
    return texts


def _of_regression(node: Regression) -> list[str]:
    """The first coefficients are linear in normal parameters. A share of a Dirichlet is Beta."""
    prior, n = node.prior, len(node.prior.mean)
    steps = np.zeros((node.size, n + 1))
    steps[:n, 1:] = prior.root
    moved = node.coefficients(prior.centre[:, None] + steps)[:n]
    sds = np.linalg.norm(moved[:, 1:] - moved[:, :1], axis=1)
    means = np.round(moved[:, 0] / sds, 9) * sds
    texts = [f"Normal(mean {mean:z.4g}, sd {sd:.4g})" for mean, sd in zip(means, sds, strict=True)]
    if isinstance(node, OrdinalDistribution):
        exponents = ", ".join(f"{alpha:g}" for alpha in prior.alpha[0])
        return texts + [f"shares at the parents' centres ~ Dirichlet({exponents})"] * (node.size - n)
    return texts + [f"Beta({alpha:.4g}, {row.sum() - alpha:.4g})" for row in prior.alpha for alpha in row[1:]]
