import pandas as pd
import pytest

import dirinet as dn
from dirinet.core.display.profiles import ClassCount, evidence_methods
from dirinet.core.errors import DirinetWarning


def line(classes, bic, method="exact"):
    return ClassCount(classes, -1.0, 1, bic, 1.0, -1.0, 0.0, method, 0.5, 2, True, True)


def test_a_best_row_at_the_end_of_the_range_asks_for_more():
    lines = [line(1, 30), line(2, 20), line(3, 25)]
    assert lines[1].remark(lines) == "lowest BIC"
    assert lines[1].remark(lines[:2]) == "lowest BIC, try more classes"


def test_each_method_names_its_rows():
    lines = [line(1, 3), line(2, 2, "annealed"), line(3, 1, "annealed")]
    assert evidence_methods(lines) == "for 1, exact. For 2, 3, annealed"
    assert evidence_methods(lines[1:]) == "annealed"


@pytest.mark.filterwarnings("error::dirinet.core.errors.DirinetWarning")
def test_slow_evidence_is_announced_before_the_work():
    data = pd.DataFrame({name: ["x", "y"] * 500 for name in "ABC"})
    with pytest.raises(DirinetWarning, match="can take minutes.*cheeseman-stutz"):
        dn.LatentClass(seed=0).compare(data, [1, 2], evidence="ais")
