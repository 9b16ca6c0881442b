"""Validation of estimator parameters. Compiled code does no bounds checks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from numbers import Integral, Real
from typing import Any, dataclass_transform

from foldwise.core.errors import FoldwiseError


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def define_estimator[Estimator](cls: type[Estimator]) -> type[Estimator]:
    """Write the `__init__` that scikit-learn reads, from the class's fields."""
    return dataclass(cls, repr=False, eq=False)


@dataclass(frozen=True)
class Constraint:
    description: str
    is_satisfied_by: Callable[[Any], bool]

    def __or__(self, other: Constraint) -> Constraint:
        return Constraint(
            f"{self.description}, or {other.description}",
            lambda value: self.is_satisfied_by(value) or other.is_satisfied_by(value),
        )


def validate_parameters(estimator: object, constraints: dict[str, Constraint]) -> None:
    for name, constraint in constraints.items():
        value = getattr(estimator, name)
        if not constraint.is_satisfied_by(value):
            raise FoldwiseError(
                f"{type(estimator).__name__}: `{name}` is {value!r}. Set it to {constraint.description}."
            )


def make_number_constraint(
    description: str, predicate: Callable[[Any], bool], number_type: type = Real
) -> Constraint:
    return Constraint(
        description,
        lambda value: isinstance(value, number_type) and not isinstance(value, bool) and predicate(value),
    )


def make_integer_constraint(minimum: int, maximum: int = 10**9) -> Constraint:
    return make_number_constraint(
        f"an integer from {minimum} to {maximum:,}", lambda value: minimum <= value <= maximum, Integral
    )


def make_choice_constraint(*choices: str) -> Constraint:
    return Constraint(
        " or ".join(map(repr, choices)), lambda value: isinstance(value, str) and value in choices
    )


POSITIVE_INTEGER = make_integer_constraint(1)
POSITIVE = make_number_constraint("a number above 0", lambda value: 0 < value < inf)
NON_NEGATIVE = make_number_constraint("a number, 0 or more", lambda value: 0 <= value < inf)
FRACTION = make_number_constraint("a fraction above 0 and up to 1", lambda value: 0 < value <= 1)
BOOLEAN = Constraint("true or false", lambda value: value in (True, False))
NONE = Constraint("null", lambda value: value is None)
