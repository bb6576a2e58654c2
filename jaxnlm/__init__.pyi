from . import verify as verify
from .bases.clusters import basis_from_centres as basis_from_centres, kmeans_basis as kmeans_basis
from .bases.gaussian import (
    GaussianBasis as GaussianBasis,
    kernel_penalty as kernel_penalty,
    stack_bases as stack_bases,
)
from .bases.product import product_design as product_design
from .bases.som import online_som_basis as online_som_basis, som_basis as som_basis
from .bases.spline import SplineBasis as SplineBasis, spline_basis as spline_basis
from .estimators.gaussian import NLMClassifier as NLMClassifier
from .estimators.product import ProductUnitClassifier as ProductUnitClassifier
from .model.criteria import (
    Criteria as Criteria,
    alo as alo,
    criteria as criteria,
    edf as edf,
    gbic as gbic,
    gic as gic,
    leverage as leverage,
)
from .model.derivatives import (
    gradient as gradient,
    hessian as hessian,
    log_likelihood as log_likelihood,
    q_matrix as q_matrix,
    r_matrix as r_matrix,
)
from .model.fitting import Fit as Fit, fit as fit
from .model.likelihood import probabilities as probabilities
from .model.penalty import (
    Penalty as Penalty,
    difference_penalty as difference_penalty,
    ridge_penalty as ridge_penalty,
)
from .model.problem import Problem as Problem
from .model.scoring import Status as Status
from .pipeline.diagnostics import LeaveOneOut as LeaveOneOut
from .pipeline.fitted import Model as Model
from .pipeline.storage import ModelFileError as ModelFileError, load as load, save as save
from .report import plots as plots
from .report.page import write_report as write_report
from .search.descent import Units as Units, descend as descend
from .search.evolution import Evolved as Evolved, evolve as evolve
from .search.sweep import Best as Best, Sweep as Sweep, sweep as sweep
from .search.tune import Tuned as Tuned, tune as tune
