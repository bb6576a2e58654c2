from .bases.gaussian import GaussianBasis, kernel_penalty, stack_bases
from .model.criteria import Criteria, alo, criteria, edf, gbic, gic, leverage
from .model.fitting import Fit, fit
from .model.penalty import Penalty, difference_penalty, ridge_penalty
from .model.problem import Problem
from .search.sweep import Sweep, sweep
from .model.derivatives import gradient, hessian, log_likelihood, q_matrix, r_matrix
from . import verify
from .bases.clusters import basis_from_centres, kmeans_basis
from .bases.som import online_som_basis, som_basis
from .bases.spline import SplineBasis, spline_basis
from .bases.product import product_design
from .model.likelihood import probabilities
from .model.scoring import Status
from .search.tune import Tuned, tune
