"""A user's `floatX=float32` changes no fit, and leaves the stated models usable."""

import os
import subprocess
import sys

import numpy as np
import pymc as pm
import pytensor
import pytest

import dirinet as dn
from tests.mixed_examples import KNOWN, blank, sample

FITS = """if True:
    import warnings, dirinet as dn
    from tests.examples import HEALTH, WITH_GAPS
    warnings.simplefilter("ignore")
    trial = {"dose": [1, 2, 3, 4, 5, 6], "cured": [0, 0, 1, 0, 1, 1]}
    network = dn.Network("dose -> cured", numeric=["dose"], nodes={"cured": dn.Logistic()})
    short = {"draws": 20, "chains": 2, "seed": 1}
    print(dn.fit(network, trial, **short).query("cured=1", given={"dose": 2}).draws.sum())
    for tune in (20, 0):
        print(dn.fit(HEALTH, WITH_GAPS, method="nuts", tune=tune, **short).query("H=T").draws.sum())
"""


@pytest.mark.slow
def test_fits_are_the_same_in_either_precision():
    def printed(precision):
        flags = f"{os.environ.get('PYTENSOR_FLAGS', '')},floatX={precision}".lstrip(",")
        environment = os.environ | {"PYTENSOR_FLAGS": flags}
        output = subprocess.check_output([sys.executable, "-c", FITS], env=environment, text=True)
        return [float(number) for number in output.split()]

    single = printed("float32")
    assert len(single) == 3
    double = printed("float64")
    assert single[:2] == double[:2]
    assert single[2] == pytest.approx(double[2])  # PyMC's own NUTS rounds its step size to `floatX`


@pytest.mark.parametrize("name", KNOWN)
def test_a_stated_model_has_the_same_density_in_either_precision(name):
    data, reading = sample(KNOWN[name], 12, 1, gaps=0.1)

    def density(precision):
        with pytensor.config.change_flags(floatX=precision, mode="FAST_COMPILE", cxx=""):
            model = dn.to_pymc(blank(KNOWN[name]), data, **reading)
            start = model.initial_point()
            pm.draw(model["cases"], random_seed=1)
            return np.append(model.compile_logp()(start), model.compile_dlogp()(start))

    np.testing.assert_allclose(density("float32"), density("float64"), rtol=1e-3, atol=1e-3)
