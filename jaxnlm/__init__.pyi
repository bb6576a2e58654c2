from . import plots as plots, verify as verify
from ._classifiers.given import as_model as as_model
from ._classifiers.product.descent import Units as Units, descend as descend
from ._classifiers.product.evolution import Evolved as Evolved, evolve as evolve
from ._estimators.gaussian import NLMClassifier as NLMClassifier
from ._estimators.product import ProductUnitClassifier as ProductUnitClassifier
from ._fitted.diagnostics import LeaveOneOut as LeaveOneOut
from ._fitted.effects import Effect as Effect, Interaction as Interaction
from ._fitted.estimates import Estimate as Estimate
from ._fitted.explanation import Explanation as Explanation
from ._fitted.export import export_onnx as export_onnx
from ._fitted.function import Function as Function
from ._fitted.model import Model as Model
from ._fitted.odds import OddsRatio as OddsRatio
from ._fitted.storage import ModelFileError as ModelFileError, load as load, save as save
from ._model.criteria import (
    Criteria as Criteria,
    alo as alo,
    criteria as criteria,
    edf as edf,
    gbic as gbic,
    gic as gic,
    leverage as leverage,
)
from ._model.derivatives import (
    gradient as gradient,
    hessian as hessian,
    log_likelihood as log_likelihood,
    q_matrix as q_matrix,
    r_matrix as r_matrix,
)
from ._model.fitting import Fit as Fit, fit as fit
from ._model.groups import leave_group_out as leave_group_out
from ._model.likelihood import probabilities as probabilities
from ._model.newton import Status as Status
from ._model.penalty import (
    Penalty as Penalty,
    difference_penalty as difference_penalty,
    penalty_sum as penalty_sum,
    ridge_penalty as ridge_penalty,
)
from ._model.posterior import posterior_draws as posterior_draws
from ._model.problem import Problem as Problem
from ._report.page import write_report as write_report
from ._scores.scores import (
    Bin as Bin,
    ClassScores as ClassScores,
    Score as Score,
    Scores as Scores,
    evaluate as evaluate,
)
from ._select.sweep import Best as Best, Sweep as Sweep, sweep as sweep
from ._select.tune import Tuned as Tuned, tune as tune
from ._terms.additive import CategoryTerm as CategoryTerm, CurveTerm as CurveTerm
from ._terms.clusters import basis_from_centres as basis_from_centres, kmeans_basis as kmeans_basis
from ._terms.gaussian import (
    GaussianBasis as GaussianBasis,
    kernel_penalty as kernel_penalty,
    stack_bases as stack_bases,
)
from ._terms.interaction import InteractionTerm as InteractionTerm
from ._terms.linear import LinearTerm as LinearTerm
from ._terms.product import ProductTerm as ProductTerm, product_design as product_design
from ._terms.radial import RadialTerm as RadialTerm
from ._terms.som import online_som_basis as online_som_basis, som_basis as som_basis
from ._terms.spline import SplineBasis as SplineBasis, spline_basis as spline_basis
from ._terms.term import Sum as Sum, Term as Term, static as static
