"""Keys may be written as in the formula."""

import numpy as np
import pytest

import stanglm
from stanglm import Exponential, InputError, MultivariateNormal, Normal
from stanglm.families import find_family
from tests.support import model_of, simulated

DATA = simulated(find_family("gaussian", None)).rename(
    columns={"x": "a b", "z": "ab", "f": "wing colour", "t": "sigma", "g": "my site"}
)
FORMULA = "y ~ `a b` + ab + C(`wing colour`, Treatment('b')) + Q('sigma') + (`a b` | `my site`)"
COLOUR = "C(Q(\"wing colour\"), Treatment('b'))"


def stated(prior):
    rows = model_of(FORMULA, DATA, prior, "gaussian").prior_rows
    return [row.parameter for row in rows if row.source == "stated"]


@pytest.mark.parametrize(
    ("key", "names"),
    [
        ("`a b`", ['Q("a b")']),
        ("Q( 'a b' )", ['Q("a b")']),
        ("a b", ['Q("a b")']),
        ("`ab`", ["ab"]),
        ("`sigma`", ["Q('sigma')"]),
        ("sigma", ["sigma"]),
        ('C(`wing colour`,Treatment("b"))', [f"{COLOUR}[T.a]", f"{COLOUR}[T.c]"]),
        ("C(`wing colour`, Treatment('b'))[T.c]", [f"{COLOUR}[T.c]"]),
        ("sd(`a b` | `my site`)", ['sd(Q("a b")|Q("my site"))']),
    ],
)
def test_prior_keys(key, names):
    assert stated({key: Normal(0, 1)}) == names


def test_the_names_of_a_joint_prior():
    joint = MultivariateNormal({"`a b`": 1, "Intercept": 0}, np.eye(2))
    assert stated(joint) == ["Intercept", 'Q("a b")']
    assert joint.names == ["`a b`", "Intercept"]


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"`a b`": Normal(0, 1), 'Q("a b")': Normal(0, 2)}, "twice"),
        ({"`a c`": Normal(0, 1)}, "no parameter"),
        ({"'\\N": Exponential(1)}, "no parameter"),
        ({3: Normal(0, 1)}, "no parameter"),
    ],
)
def test_bad_keys(prior, message):
    with pytest.raises(InputError, match=message):
        stated(prior)


@pytest.mark.parametrize("key", ["shell width", "`shell width`", 'Q("shell width")'])
def test_effects_and_plots_take_a_name_as_the_formula_does(key):
    crabs = stanglm.datasets.crabs().rename(columns={"width": "shell width", "color": "its hue"})
    fit = stanglm.fit_glm("y ~ `shell width` + (1 | `its hue`)", crabs, seed=1)
    plain = fit.effects("shell width", by="its hue", groups="fitted")
    assert fit.effects(key, by="`its hue`", groups=["`its hue`"]).equals(plain)
    assert fit.plot_predictions(key).axes[0].get_xlabel() == "shell width"
    assert len(fit.plot_forest([key, "1|`its hue`"]).axes[0].get_yticks()) == 5
