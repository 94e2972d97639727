from decimal import Decimal
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, Field, TypeAdapter

from callgate import ToolError
from callgate_plugins.common.retyping import check_converted, check_convertible


class Cash(BaseModel):
    kind: Literal["cash"]
    amount: int


class Card(BaseModel):
    kind: Literal["card"]


Payment = Annotated[Cash | Card, Field(discriminator="kind")]
KEPT = [
    (float, 1),
    (int | str, "1"),
    (int | None, None),
    (Decimal, "1.5"),
    (Any, "1"),
    (tuple[str, int], ["1", 1]),
    (dict[str, Any] | Cash, {"amount": "1"}),
    (Payment, {"kind": "cash", "amount": 1}),
]
CHANGED = [
    (int, "1"),
    (bool, 1),
    (bool, "no"),
    (float | None, True),
    (dict[str, int], {"a": "1"}),
    (tuple[str, int], ["1", "1"]),
    (list[Payment], [{"kind": "cash", "amount": "1"}]),
]


@pytest.fixture(params=["value", "schema"])
def check(request):
    def check(kind, value):
        adapter = TypeAdapter(kind)
        if request.param == "value":
            return check_converted(value, adapter.validate_python(value))
        return check_convertible(value, adapter.json_schema(), adapter.json_schema())

    return check


@pytest.mark.parametrize(("kind", "value"), KEPT)
def test_a_value_that_keeps_its_type_passes(check, kind, value):
    assert check(kind, value) is None


@pytest.mark.parametrize(("kind", "value"), CHANGED)
def test_a_value_that_pydantic_would_convert_is_refused(check, kind, value):
    with pytest.raises(ToolError, match="wrong type"):
        check(kind, value)
