import json


def test_a_tier_is_split_at_every_comma_even_before_a_bracket(run):
    with open("t.csv", "w") as file:
        file.write("a) age,b) sex,ill\n" + "old,f,yes\nyoung,f,no\nold,m,yes\nyoung,m,no\n" * 20)
    status, out, err = run("learn", "t.csv", "--tier", "a) age,b) sex", "--tier", "ill", "--json")
    assert status == 0, err
    assert json.loads(out)["arcs"] == [["a) age", "ill"]]
