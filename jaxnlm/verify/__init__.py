"""Check the analytic results against autodiff, integration and refits, in float64.

report = jaxnlm.verify.check_problem(problem, lam)
report = jaxnlm.verify.check_basis(basis, x, counts, nu, lam)
report = jaxnlm.verify.check_model(model, X, y)
report = jaxnlm.verify.check_examples()
assert report.passed, report
"""

from .checks import Formulas
from .models import check_model
from .report import Check, Report
from .suite import check_basis, check_design, check_examples, check_problem, check_product_units

__all__ = [
    "Check",
    "Formulas",
    "Report",
    "check_basis",
    "check_design",
    "check_examples",
    "check_model",
    "check_problem",
    "check_product_units",
]
