"""What the errors of the item parameters add to the error of a score, by the delta method."""

import numpy as np

from shadowcat.irt.answers import Answers
from shadowcat.irt.estimate import Estimate
from shadowcat.irt.posterior import Posterior

_STEP = 1e-4
"""Of a numerical derivative, in standard errors."""


def with_parameter_error(
    estimate: Estimate, answers: Answers, posterior: Posterior | None
) -> Estimate:
    """The `estimate` with a wider covariance. `posterior` is given if the estimate is its mean.

    An error shifts a mean by the posterior covariance of ability with the change in the log
    likelihood. It shifts a maximum by its error covariance times the change in the gradient.
    """
    perturbed = answers.bank.perturbed(_STEP)
    scores = np.resize(answers.scores, len(perturbed))
    if posterior is None:
        gradients = perturbed.response(estimate.vector, scores).gradient
        effects = (gradients[:, None] * perturbed.slopes) @ estimate.covariance
    else:
        logarithms = perturbed.log_probability(posterior.nodes, scores)
        effects = (logarithms.T * posterior.weights) @ (posterior.nodes - estimate.vector)
    up, down = effects.reshape(2, -1, perturbed.dimensions)
    shifts = (up - down) / (2 * _STEP)
    return estimate._replace(covariance=estimate.covariance + shifts.T @ shifts)
