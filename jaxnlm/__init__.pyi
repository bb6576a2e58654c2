from . import verify
from .bases.clusters import basis_from_centres, kmeans_basis
from .bases.gaussian import GaussianBasis, kernel_penalty, stack_bases
from .bases.product import product_design
from .bases.som import online_som_basis, som_basis
from .bases.spline import SplineBasis, spline_basis
from .estimators.gaussian import NLMClassifier
from .estimators.product import ProductUnitClassifier
from .model.criteria import Criteria, alo, criteria, edf, gbic, gic, leverage
from .model.derivatives import gradient, hessian, log_likelihood, q_matrix, r_matrix
from .model.fitting import Fit, fit
from .model.likelihood import probabilities
from .model.penalty import Penalty, difference_penalty, ridge_penalty
from .model.problem import Problem
from .model.scoring import Status
from .pipeline.diagnostics import LeaveOneOut
from .pipeline.fitted import Model
from .pipeline.storage import ModelFileError, load, save
from .report import plots
from .report.page import write_report
from .search.descent import Units, descend
from .search.evolution import Evolved, evolve
from .search.sweep import Sweep, sweep
from .search.tune import Tuned, tune
