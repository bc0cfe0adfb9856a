"""Maximum likelihood with the defaults, against bnlearn, lavaan, R's regressions, hmmlearn and depmixS4."""

import pandas as pd
import pytest

import dirinet as dn
from tests.shared import shared

pytestmark = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")
PIMA = "[type][age|type][npreg|age][glu|type:age][bmi|type][skin|bmi:age][bp|age:bmi][ped|type]"


def table(name):
    return pd.read_csv(shared(f"mixed/{name}.csv"))


def conditional_gaussian(structure, numeric):
    return dn.Network(structure, nodes=dict.fromkeys(numeric.split(), dn.Gaussian(by="all")))


def of_child(found, data, child, **reading):
    """The log-likelihood of one variable given its parents."""
    given = ", ".join(name for name in found.model.variables if name != child)
    return dn.log_likelihood(found.model, data.assign(set=given), intervened="set", **reading)


@pytest.mark.parametrize(
    ("name", "structure", "numeric", "parameters", "log_likelihood"),
    [
        (
            "marks",
            "[ALG][ANL|ALG][STAT|ALG:ANL][VECT|ALG][MECH|VECT:ALG]",
            "ALG ANL STAT VECT MECH",
            16,
            -1695.5103,
        ),
        ("clgaussian_test", "[A][B][C][H][D|A:H][F|B:C][E|B:D][G|A:D:E:F]", "D E G H", 51, -20074.1079),
        (
            "birthwt",
            "[race][ht][ui][ptd|smoke][smoke|race][age|race][lwt|ht:age][bwt|smoke:ui:lwt]",
            "age lwt bwt",
            33,
            -3479.8193,
        ),
        (
            "airquality",
            "[Solar.R][Wind][Temp|Solar.R:Wind][Ozone|Temp:Wind]",
            "Solar.R Wind Temp Ozone",
            12,
            -2330.3765,
        ),
        (
            "airquality",
            "[Ozone][Solar.R|Ozone][Wind|Ozone:Solar.R][Temp|Ozone:Solar.R:Wind]",
            "Solar.R Wind Temp Ozone",
            14,
            -2326.6974,
        ),
        ("pima_tr2", PIMA, "age npreg glu bmi skin bp ped", 30, -6281.4196),
    ],
)
def test_gaussian_networks(name, structure, numeric, parameters, log_likelihood):
    found = dn.estimate(conditional_gaussian(structure, numeric), table(name), seed=0)
    assert (found.free_parameters, found.log_likelihood) == (
        parameters,
        pytest.approx(log_likelihood, abs=1e-4),
    )
    assert dn.log_likelihood(found.model, table(name)) == pytest.approx(found.log_likelihood)


def test_coefficients_with_gaps():
    found = dn.estimate(
        conditional_gaussian(PIMA, "age npreg glu bmi skin bp ped"), table("pima_tr2"), seed=0
    )
    assert found.coefficients("skin")["value"].to_dict() == pytest.approx(
        {"intercept": -15.8628, "bmi": 1.21504, "age": 0.18080, "sd": 8.5464}, rel=1e-4
    )
    assert found.coefficients("glu").loc[("Yes", "age"), "value"] == pytest.approx(0.39518, rel=1e-4)


def test_housing_as_ordinal_and_as_multinomial():
    levels = ["Low", "Medium", "High"]
    states = {
        "Sat": levels,
        "Infl": levels,
        "Type": ["Tower", "Apartment", "Atrium", "Terrace"],
        "Cont": ["Low", "High"],
    }
    data, structure = table("housing"), {"Sat": ["Infl", "Type", "Cont"]}
    ordinal, logistic = (
        dn.estimate(dn.Network(structure, states, nodes={"Sat": node}), data, weights="Freq")
        for node in (dn.Ordinal(), dn.Logistic())
    )
    assert of_child(ordinal, data, "Sat", weights="Freq") == pytest.approx(-1739.5746, abs=1e-4)
    expected = [0.5664, 1.2888, -0.5724, -0.3662, -1.0910, 0.3603, -0.4961, 0.6907]
    assert ordinal.coefficients("Sat")["value"].tolist() == pytest.approx(expected, abs=1e-4)
    assert of_child(logistic, data, "Sat", weights="Freq") == pytest.approx(-1735.0419, abs=1e-4)
    assert logistic.coefficients("Sat").loc[("High", "Type=Terrace"), "value"] == pytest.approx(
        -1.4123, abs=1e-4
    )


def test_low_birth_weight_as_logistic_and_as_noisy_or():
    data, causes = table("birthwt"), ["smoke", "ptd", "ht", "ui"]
    model = dn.Network(
        {"low": ["age", "lwt", "race", *causes]},
        {"race": ["white", "black", "other"]},
        numeric=["age", "lwt"],
        nodes={"low": dn.Logistic()},
    )
    logistic = dn.estimate(model, data)
    assert of_child(logistic, data, "low") == pytest.approx(-98.4169, abs=1e-4)
    assert logistic.coefficients("low")["value"].tolist()[:4] == pytest.approx(
        [0.63691, -0.03775, -0.01491, 1.212742], abs=1e-5
    )
    noisy = dn.estimate(dn.Network({"low": causes}, nodes={"low": dn.NoisyOR()}), data)
    assert of_child(noisy, data, "low") == pytest.approx(-105.2963, abs=1e-4)
    assert noisy.coefficients("low")["value"].tolist() == pytest.approx(
        [0.1678, 0.1417, 0.4067, 0.4057, 0.2972], abs=1e-4
    )


def test_separation_is_an_error_that_names_the_term():
    model = dn.Network(
        {"Species": ["Sepal.Length"]}, numeric=["Sepal.Length"], nodes={"Species": dn.Logistic()}
    )
    assert of_child(dn.estimate(model, table("iris")), table("iris"), "Species") == pytest.approx(
        -91.0340, abs=1e-4
    )
    model = dn.Network(
        {"Species": ["Petal.Length"]}, numeric=["Petal.Length"], nodes={"Species": dn.Logistic()}
    )
    with pytest.raises(dn.DirinetError, match="'Species' are separated by 'Petal.Length'"):
        dn.estimate(model, table("iris"))


@pytest.mark.parametrize(
    ("name", "model", "log_likelihood"),
    [
        ("geyser_times", dn.HMM(2, numeric=["waiting"]), -1092.3995),
        ("geyser_times", dn.HMM(3, numeric=["waiting"]), -1050.3262),
        ("geyser_times", dn.HMM(2, numeric=["waiting", "duration"], covariance="full"), -1341.9331),
        ("nile", dn.HMM(2, numeric=["flow"]), -629.8045),
        ("speed", dn.HMM(2, numeric=["rt"]), -84.3417),
        ("speed", dn.HMM(2, {"corr": None}, numeric=["rt"]), -296.1078),
        ("earthquakes", dn.HMM(2, nodes={"count": dn.Poisson()}), -341.8787),
        ("earthquakes", dn.HMM(3, nodes={"count": dn.Poisson()}), -328.5275),
    ],
)
def test_hidden_markov_models_of_numbers(name, model, log_likelihood):
    found = dn.estimate(model, table(name), sequence="series" if name == "speed" else None, seed=0)
    assert found.log_likelihood == pytest.approx(log_likelihood, abs=2e-4)


def test_the_nile_changes_once():
    found, data = dn.estimate(dn.HMM(2, numeric=["flow"]), table("nile"), time="year", seed=0), table("nile")
    path = found.model.viterbi(data)["state"].droplevel("sequence")
    assert path.index[path != path.shift()].tolist() == [1871, 1899]


def test_speed_with_logistic_transitions():
    model = dn.Dynamic(
        "lag(s) -> s, lag(Pacc) -> s, s -> rt, s -> corr",
        {"s": 2},
        hidden=["s"],
        numeric=["Pacc"],
        nodes={"s": dn.Logistic(terms=["lag(s):lag(Pacc)"]), "rt": dn.Gaussian(by="s")},
    )
    data = table("speed").assign(set="Pacc")
    found = dn.estimate(model, data, sequence="series", intervened="set", seed=0)
    assert found.log_likelihood == pytest.approx(-248.9722, abs=2e-4)


@pytest.mark.parametrize(("states", "parameters", "log_likelihood"), [(2, 7, -697.6976), (3, 14, -658.5924)])
def test_marijuana(states, parameters, log_likelihood):
    model = dn.Dynamic("lag(s) -> s, s -> use", {"s": states}, hidden=["s"])
    found = dn.estimate(model, table("marijuana"), sequence="id", time="wave", seed=0)
    assert (found.free_parameters, found.log_likelihood) == (
        parameters,
        pytest.approx(log_likelihood, abs=2e-4),
    )


def test_ohio_wheeze():
    data, layout = table("ohio_wheeze"), {"sequence": "id", "time": "age"}
    model = dn.Dynamic("smoke -> wheeze, lag(wheeze) -> wheeze", static=["smoke"])
    found = dn.estimate(model, data, **layout)
    assert found.model.tables["first(wheeze)"][:, 1] == pytest.approx([56 / 350, 31 / 187])
    assert found.model.tables["wheeze"][..., 1].ravel() == pytest.approx(
        [69 / 892, 70 / 158, 48 / 456, 52 / 105]
    )
    assert of_child(found, data, "wheeze") == pytest.approx(-237.8706 - 577.5630, abs=2e-4)
    logistic = dn.estimate(model.replace(nodes={"wheeze": dn.Logistic()}), data, **layout)
    assert logistic.coefficients("wheeze")["value"].tolist() == pytest.approx(
        [-2.459327, 0.289740, 2.198281], abs=1e-5
    )


def test_anaesthesia():
    ratings = ["r1a", "r1b", "r1c", "r2", "r3", "r4", "r5"]
    model = dn.Network(
        [("grade", name) for name in ratings], {"grade": 4}, hidden=["grade"], tied=[ratings[:3]]
    )
    found = dn.estimate(model, table("anaesthesia"), seed=0)
    assert (found.free_parameters, found.log_likelihood) == (63, pytest.approx(-191.5689, abs=2e-4))
    assert found.model.tables["grade"] == pytest.approx([0.4471, 0.3996, 0.0866, 0.0667], abs=1e-3)
