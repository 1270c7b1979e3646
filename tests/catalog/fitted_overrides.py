"""Changes to the fitted parameters of the `full` catalog. Call them before any other RPC."""

import numpy as np
from tests.catalog.harness import CASE_NAME

from voxskim.speech.arrays import pack_arrays, unpack_arrays


def override_fitted_parameters(harness, update_arrays):
    key = harness.get_fitted_parameters_key(harness.admin.GetCase(name=CASE_NAME))
    arrays = {name: array.copy() for name, array in unpack_arrays(harness.store.get(key)).items()}
    update_arrays(arrays)
    harness.store.put(key, pack_arrays(arrays))
    harness.analyst.RetrainCase(name=CASE_NAME)
    harness.run_pending_jobs()


def weaken_scores(harness):
    """Make the LLR of the right speaker positive, but too low for a label."""

    def update_arrays(arrays):
        arrays["backend/calibration"][0] = 2, -1

    override_fitted_parameters(harness, update_arrays)


def enable_adaptation(harness):
    """Make every LLR depend on the case's statistics."""

    def update_arrays(arrays):
        arrays["backend/prior_count"] = np.array(4.0)

    override_fitted_parameters(harness, update_arrays)
