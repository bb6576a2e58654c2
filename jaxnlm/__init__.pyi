from .bases.gaussian import GaussianBasis, kernel_penalty, stack_bases
from .model.criteria import Criteria, alo, criteria, edf, gbic, gic, leverage
from .model.fitting import Fit, fit
from .model.penalty import Penalty, difference_penalty, ridge_penalty
from .model.problem import Problem
from .search.sweep import Sweep, sweep
from .model.derivatives import gradient, hessian, log_likelihood, q_matrix, r_matrix
