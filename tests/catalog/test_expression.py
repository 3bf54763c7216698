import contextlib
import operator
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from phenoz.catalog import Expression
from phenoz.errors import InputError

A, B, FLAGS = np.random.default_rng(0).integers(0, 8, (3, 200))
GOOD = A % 2 == 0
FIELD = np.where(B > 3, "X3 & or", "C3")
COLUMNS = {
    **{"a": A, "b": B.astype(np.float32), "flags": FLAGS.astype(np.uint8), "good": GOOD},
    **{"field": FIELD, "u-g": A - B, "vector": np.column_stack([A, B]), "id": 2**62 + A},
}


def evaluate(text, columns=COLUMNS):
    return Expression.parse(text, key="wide.select").evaluate(columns)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 < a <= 5", (A > 1) & (A <= 5)),
        ("a > 1 & b < 2", (A > 1) & (B < 2)),
        ("a > 1.5 & 2 < b < 6", (A > 1.5) & (B > 2) & (B < 6)),
        ("a > 5 | b < 4 & flags == 0", (A > 5) | ((B < 4) & (FLAGS == 0))),
        ("(a > 5 | b < 4) & (flags == 0)", ((A > 5) | (B < 4)) & (FLAGS == 0)),
        ("flags & 4 == 0", FLAGS & 4 == 0),
        ("flags & 4 == 0 & a > 1", (FLAGS & 4 == 0) & (A > 1)),
        ("a > 1 & (flags & 4) == 0", (FLAGS & 4 == 0) & (A > 1)),
        ("flags & (1 << 2 | 1) != 0", FLAGS & 5 != 0),
        ("flags & ~4 == 0", (FLAGS == 0) | (FLAGS == 4)),
        ("~(a > 1) & good", (A <= 1) & GOOD),
        ("~flags", FLAGS == 0),
        ("not flags & 4", FLAGS & 4 == 0),
        ("a = 1 OR b <> 2 AND NOT good", (A == 1) | ((B != 2) & ~GOOD)),
        ("a > 1 && !good ||\n b == 0", ((A > 1) & ~GOOD) | (B == 0)),
        ("good == true", GOOD),
        ("field == 'X3 & or'", B > 3),
        ("a in [1, 2] and field not in ('C3',)", ((A == 1) | (A == 2)) & (B > 3)),
        ("`u-g` > -1", A >= B),
        ("vector[1] > vector[0]", B > A),
        (f"id == {2**62 + 1}", A == 1),
        ("id % 2 == 0", GOOD),
        ("flags - 3 < 0", FLAGS < 3),
        ("flags * 100 > 300", FLAGS > 3),
        ("isfinite(log10(a))", A > 0),
    ],
)
def test_selection(text, expected):
    assert_array_equal(evaluate(text), expected)


def test_arithmetic():
    expected = 1 / (0.17**2 + (A + np.sqrt(B)) / 2)
    assert_allclose(evaluate("1 / (0.17**2 + (abs(-a) + sqrt(b)) / 2)"), expected)


def test_single_precision_column_equals_the_number_as_typed():
    assert evaluate("quality == 3.1", {"quality": np.float32([3.1])}).all()


def test_absent_flags_are_not_selected():
    flags = np.ma.masked_array([0, 0, 4], [False, True, False])
    assert_array_equal(evaluate("flags & 4 == 0", {"flags": flags}), [True, False, False])


@pytest.mark.parametrize("dtype", [bool, np.int16])
@pytest.mark.parametrize("text", ["b == 0", "not b", "~b", "not (b or a)", "not not not b"])
def test_absent_flag_is_neither_true_nor_false(text, dtype):
    columns = {"b": np.ma.masked_array([0, 0, 1], [False, True, False], dtype), "a": np.zeros(3)}
    assert_array_equal(evaluate(text, columns), [True, False, False])


def test_columns_and_pickling():
    expression = pickle.loads(pickle.dumps(Expression.parse("abs(`u-g`) > a + a", key="k")))
    assert expression.columns == ("u-g", "a")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("flags == 0 & good", "parentheses"),
        ("good & a > 1", "parentheses"),
        ("(a > 1) & b < 2", "parentheses"),
        ("a > 1 & flags & 4 == 0", "parentheses"),
        ("(a > 1) & flags", "parentheses"),
        ("~flags & 1", "parentheses"),
        ("~a > 1", "parentheses"),
        ("a ^ 2", r"\*\*"),
        ("sqr(a)", 'Did you mean "sqrt"'),
        ("sqrt(a, b)", "takes 1"),
        ("np.sqrt(a)", "bare name"),
        ("a.real", "only columns"),
        ("a > 1,5", "a list"),
        ("a > 1 # and b > 1", "holds a #"),
        ("'u-g' > 1", "compares no column"),
        ("a == 'one'", "numbers with text"),
        ("field > 1", "must hold numbers"),
        ("vector > 1", "vector column"),
        ("vector[2] > 1", "holds 2 value"),
        ("a >", "not a valid expression"),
        ("", "not a valid expression"),
        pytest.param("a+" * 6000 + "a", "longer than", id="long"),
        pytest.param("-" * 150 + "a", "deeper than", id="deep"),
        pytest.param("(" * 900 + "a" + ")" * 900, "not a valid expression", id="parentheses"),
    ],
)
def test_refusal_names_key_and_cause(text, message):
    with pytest.raises(InputError, match=f"wide.select: .*{message}"):
        evaluate(text)


def test_huge_power_ends_at_once():
    assert evaluate("a < 9 ** 9 ** 9 ** 9").all()


OPERATORS = {"<": operator.lt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne}
comparisons = st.tuples(
    st.sampled_from(["a", "b", "flags"]), st.sampled_from(list(OPERATORS)), st.integers(-2, 8)
)


@given(
    st.lists(st.lists(comparisons, min_size=1, max_size=3), min_size=1, max_size=3),
    st.sampled_from([("&", "|"), (" and ", " or "), ("&&", "||"), (" & ", " or ")]),
    st.sampled_from(["{} {} {}", "({}{}{})"]),
)
def test_every_spelling_of_and_and_or_agrees(alternatives, joiners, form):
    text = joiners[1].join(joiners[0].join(form.format(*c) for c in cs) for cs in alternatives)
    expected = np.any(
        [np.all([OPERATORS[op](COLUMNS[n], x) for n, op, x in cs], axis=0) for cs in alternatives],
        axis=0,
    )
    assert_array_equal(evaluate(text), expected)


OPERANDS = ["a", "b", "flags", "good", "field", "vector", "id", "1", "-2", "0.5", "'x'", "[1]"]
INFIXES = ["&", "|", "<", "==", "+", "**", "%", "//", "<<", ">>", "and", "in", ","]
texts = st.recursive(
    st.sampled_from([*OPERANDS, str(2**63), "1e400", "True"]),
    lambda inner: st.one_of(
        st.builds("{} {} {}".format, inner, st.sampled_from(INFIXES), inner),
        st.builds("{}({})".format, st.sampled_from(["", "~", "-", "not ", "abs"]), inner),
    ),
    max_leaves=6,
)


@settings(max_examples=200)
@given(texts | st.text(max_size=12))
def test_any_text_gives_a_value_a_row_or_a_message(text):
    with contextlib.suppress(InputError):
        expression = Expression.parse(text, key="k")
        if set(expression.columns) <= set(COLUMNS):
            assert len(expression.evaluate(COLUMNS)) == len(A)
            assert expression.holds(COLUMNS).shape == A.shape
