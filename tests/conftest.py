import os
from pathlib import Path

import jax
import jaxtyping
import numpy as np
import pytest
import shapes
from hypothesis import HealthCheck, Phase, settings

# The tests' time goes to compiling small programs, which optimising only lengthens.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
jax.config.update("jax_disable_most_optimizations", True)
if jax.__version_info__ < (0, 11):  # a later XLA aborts at this flag
    os.environ["XLA_FLAGS"] = (
        os.environ.get("XLA_FLAGS", "") + " --xla_cpu_use_fusion_emitters=false"
    )
# Every test runs with shapes checked, and with no silent promotion of dtypes or ranks.
jaxtyping.jaxtyped = shapes.first_calls
jaxtyping.install_import_hook("jaxnlm", "shapes.checked")
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")

import jaxnlm  # noqa: E402

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=6,
    phases=[Phase.explicit, Phase.generate],  # shrinking would compile for minutes
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

ESTIMATORS = [jaxnlm.NLMClassifier, jaxnlm.ProductUnitClassifier]


@pytest.fixture(autouse=True, scope="session")
def _share_programs(tmp_path_factory):
    """What one worker or module has compiled serves the others. A size limit makes JAX lock it."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    os.environ["XDG_CACHE_HOME"] = str(folder)
    jax.config.update("jax_compilation_cache_dir", str(folder / "programs"))
    jax.config.update("jax_compilation_cache_max_size", 2**31)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


@pytest.fixture(autouse=True, scope="module")
def _release_programs():
    """Compiled programs hold memory maps, of which a process may have only so many."""
    yield
    maps = Path("/proc/self/maps")
    if not maps.exists() or len(maps.read_text().splitlines()) > 20_000:
        jax.clear_caches()


@pytest.fixture(autouse=True)
def _check_shapes_afresh():
    shapes.CALLS.clear()


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(params=ESTIMATORS, ids=["gaussian", "product"])
def Classifier(request):
    return request.param


@pytest.fixture
def blobs():
    rng = np.random.default_rng(0)
    y = np.arange(90) % 3
    return rng.normal(size=(90, 2)) + 2.5 * np.eye(3)[y, :2], y


@pytest.fixture
def shared():
    folder = Path(os.environ.get("JAXNLM_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are not here: set JAXNLM_DATA")
    return folder
