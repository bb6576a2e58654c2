import datetime
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import jaxnlm
from jaxnlm._tables.categories import find_levels
from jaxnlm._tables.table import Table, as_table
from jaxnlm._tables.values import read_values


def read_cells(cells):
    return read_values(as_table({"a": cells}), 0)


def linear(**options):
    return jaxnlm.NLMClassifier(structure="linear", **options)


def treatments(model):
    return {own["name"]: own["treatment"] for own in model.summary().facts["columns"]}


@pytest.fixture
def columns(blobs):
    x, y = blobs
    return {
        "size": [None if k % 11 == 0 else value for k, value in enumerate(x[:, 0])],
        "colour": [None if k % 13 == 0 else ["red", "green", "blue"][c] for k, c in enumerate(y)],
        "flag": (x[:, 1] > 1).tolist(),
        "day": [datetime.date(2020, 1, 1) + datetime.timedelta(int(10 * v)) for v in x[:, 1]],
        "customer_id": list(range(7000, 7090)),
        "note": [f"secret remark {k}" for k in range(90)],
    }


def test_every_kind_of_table_gives_the_same_model(Classifier, columns, blobs, tmp_path):
    frame = pd.DataFrame(columns)
    typed = frame.astype(
        {"colour": "category", "flag": "boolean", "day": "datetime64[ns]", "size": "Float64"}
    )
    tables = [columns, frame, typed, pl.DataFrame(columns), frame.astype(str)]
    models = [Classifier().fit(table, blobs[1]) for table in tables]
    for model, table in zip(models, tables[::-1], strict=True):
        assert_allclose(model.predict_proba(table), models[0].predict_proba(columns), atol=1e-6)
    assert models[0].score(columns, blobs[1]) > 0.95
    found = treatments(models[0])
    assert list(found) == list(columns)
    assert "identifier" in found["customer_id"] and "free text" in found["note"]
    unseen = frame.drop(columns=["note", "customer_id"]).assign(colour="mauve", size=None)
    with pytest.warns(UserWarning, match="'colour' has categories"):
        assert_allclose(models[0].predict_proba(unseen).sum(1), 1)
    jaxnlm.save(models[0], tmp_path / "m.npz")
    assert b"secret" not in (tmp_path / "m.npz").read_bytes()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "-2", "1.234,5"], [1.5, -2, 1234.5]),
        (["1,234.5", "$3", "(4)", "1e-2"], [1234.5, 3, -4, 0.01]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["12%", "0.5 %"], [0.12, 0.005]),
        (["6:00", "18:00", "12:00 am", "3:00 pm"], [0.25, 0.75, 0, 0.625]),
        (["13/01/1970", "02/01/1970"], [12, 1]),
        (["1/13/1970", "2 jan 1970", "1970-01-03t12:00:00"], [12, 1, 2.5]),
        (["1970-01-02 12:00 UTC+3", "1970-01-02 07:00 EST"], [1.375, 1.5]),
        (["1,23,456", "2.5"], [123456, 2.5]),
        (["<4.9", "5.91", "7.5", ">10"], [4.851, 5.91, 7.5, 10.1]),
    ],
)
def test_text_is_read_as_numbers_and_dates(cells, values):
    assert_allclose(read_cells(cells).values, values)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,234", "2,345"], "decimal mark"),
        (["01/02/2020", "03/04/2020"], "day first"),
        (["59:10", "1:02:30"], "h:mm:ss"),
        (["1.5", "2.5", "3.5o"], "not a number"),
        (["20/01/45", "20/01/77"], "write the century"),
        (["2020-01-01 10:00 IST", "2020-01-02 10:00 IST"], "write its offset"),
    ],
)
def test_doubtful_text_is_refused(cells, message):
    with pytest.raises(ValueError, match=message):
        read_cells(cells)


def test_a_few_codes_are_a_category():
    tickets = [str(k) for k in range(60)] + [f"pc {k}" for k in range(20)]
    for cells in (["2", "4", "more"], ["no", "yes"], tickets, ["1_11", "11_1"]):
        assert read_cells(cells).kind == "category"


@pytest.mark.parametrize(
    "values", [["AA", "Aa", "aa"], ["None", None, "some"], ["+", "-", None]], ids=str
)
def test_categories_that_look_alike_stay_apart(values, blobs):
    table = {"kind": [values[k] for k in blobs[1]]}
    assert jaxnlm.NLMClassifier().fit(table, blobs[1]).score(table, blobs[1]) == 1


def test_case_is_kept_only_where_nothing_else_tells_codes_apart():
    def levels(cells):
        return find_levels("c", Counter(cell or "" for cell in cells), False)

    assert levels(["AA", "Aa", "aa"] * 30 + ["unknown"]) == ("AA", "Aa", "aa")
    assert levels(["Yes", "Yes", "yes", None] * 30) == ("Yes",)
    assert levels(["M", "M", "m", "F", "F", "f"] * 30) == ("F", "M")


def test_common_categories_survive_many_rare_ones(blobs):
    table = {"word": [["a", "b", f"rare {k}"][c] for k, c in enumerate(blobs[1])]}
    assert jaxnlm.NLMClassifier().fit(table, blobs[1]).score(table, blobs[1]) == 1


def test_a_count_that_decides_the_class_needs_a_word_from_the_user(Classifier, blobs):
    dose, noise = np.arange(90), blobs[0][:, 0]
    table, y = {"dose": dose, "noise": noise}, dose > 45
    with pytest.raises(ValueError, match="'dose' counts the rows"):
        Classifier().fit(table, y)
    assert Classifier(keep=["dose"]).fit(table, y).score(table, y) > 0.95
    assert Classifier().fit({"Obs": dose, "noise": noise}, y).feature_importances_[0] == 0


def test_a_column_never_stands_in_for_another(blobs):
    x, y = blobs
    model = jaxnlm.NLMClassifier().fit({"T": x[:, 0], "t": x[:, 1]}, y)
    with pytest.raises(ValueError, match="missing: 'T'"):
        model.predict({"t": x[:, 1]})


def test_records_and_respelled_names(blobs):
    frame = pd.DataFrame(blobs[0], columns=["Body Mass", "age"])
    model = jaxnlm.NLMClassifier().fit(frame, blobs[1])
    records = frame.rename(columns={"Body Mass": "body_mass"}).to_dict("records")
    assert_allclose(model.predict_proba(records), model.predict_proba(frame))
    assert_allclose(model.predict_proba(records[4]), model.predict_proba(frame[4:5]))


@pytest.mark.filterwarnings("ignore:column")  # two held-out rows are empty
def test_raw_penguins(Classifier, shared):
    frame = pd.read_csv(shared / "penguins_raw.csv")
    y = frame.pop("Species")
    model = Classifier().fit(frame[::2], y[::2])
    assert model.score(frame[1::2], y[1::2]) > 0.96
    assert not model.feature_importances_[
        frame.columns.isin(["Sample Number", "Individual ID"])
    ].any()


def test_unused_columns_are_never_read(blobs):
    frame = pd.DataFrame({"a": blobs[0][:, 0], "later": np.nan, "same": 1})
    frame = frame.assign(lists=[[k] for k in range(90)], key=[2**70 + k for k in range(90)])
    model = linear().fit(frame, blobs[1])
    for new in (frame.assign(later="Y", same="text", key=[{}] * 90), frame[["a"]]):
        assert (model.predict_proba(new) == model.predict_proba(frame)).all()


def test_a_column_that_decides_the_class_is_believed(Classifier):
    table, y = {"status": ["closed"] * 100 + ["open"] * 200}, np.arange(300) < 100
    assert Classifier().fit(table, y).predict_proba(table)[0, 1] > 0.95


def test_the_identifier_of_a_row_of_counts_is_no_input():
    dead = np.random.default_rng(0).binomial(50, np.linspace(0.1, 0.9, 40))
    table = {"batch_id": [f"B{k}" for k in range(40)], "dose": np.linspace(0, 1, 40)}
    assert (
        "ignored" in treatments(linear().fit(table, np.column_stack([50 - dead, dead])))["batch_id"]
    )


def test_a_masked_value_is_missing(blobs):
    x, y = blobs
    mask = np.arange(180).reshape(90, 2) % 7 == 0
    masked, gapped = np.ma.array(x, mask=mask), np.where(mask, np.nan, x)
    expected = linear().fit(gapped, y).predict_proba(gapped)
    assert_allclose(linear().fit(masked, y).predict_proba(masked), expected)


def test_whole_numbers_name_columns_too(blobs):
    frame = pd.DataFrame(blobs[0])
    model = linear().fit(frame, blobs[1])
    for same in (frame[[1, 0]], blobs[0]):
        assert_allclose(model.predict_proba(same), model.predict_proba(frame))


def test_an_index_in_another_order_gets_a_warning(blobs):
    with pytest.warns(UserWarning, match="same index in different orders"):
        linear().fit(pd.DataFrame(blobs[0]), pd.Series(blobs[1])[::-1])


@pytest.mark.parametrize(
    "values",
    [
        [True, False, "unknown"],
        [1, 2, "more"],
        ["007", "7b", "08"],
        [2**60 + k for k in range(3)],
    ],
    ids=str,
)
def test_a_row_does_not_depend_on_its_batch(values, blobs):
    cells = [values[k] for k in blobs[1]]
    model = linear().fit(pd.DataFrame({"a": cells}), blobs[1])
    alone = [model.predict(pd.DataFrame({"a": [cell]}))[0] for cell in values]
    assert alone == [0, 1, 2]


def test_kinds_can_be_declared(Classifier, blobs):
    table = {"code": np.array([10, 30, 20])[blobs[1]], "text": blobs[1].astype(str), "a": blobs[1]}
    assert "category" in treatments(linear().fit(table, blobs[1]))["text"]
    kinds = {"code": "category", "text": "number", "a": "ignore"}
    found = treatments(Classifier(kinds=kinds).fit(table, blobs[1]))
    assert found["code"] == "category, 3 levels" and "ignored" in found["a"]
    assert "category" not in found["text"]
    with pytest.raises(ValueError, match="did you mean 'code'"):
        Classifier(kinds={"cod": "category"}).fit(table, blobs[1])


def test_the_fit_names_what_it_drops_imputes_or_retypes(columns, blobs):
    columns |= {"dose": ["<0.5", "n/a", "1.5"] * 30, "zip": ["01", "02"] * 45}
    with pytest.warns(UserWarning, match="how the columns were read") as caught:
        model = linear().fit(columns, blobs[1])
    for words in (
        "'note' is no input",
        "'secret remark 0'",
        "'<0.5'",
        "'n/a'",
        "'zip' has leading",
    ):
        assert words in str(caught[0].message)
    assert "read as the median" in treatments(model)["size"]


def test_an_ordered_category_keeps_its_order(blobs, tmp_path):
    order = ["low", "mid", "high"]
    frame = pd.DataFrame({"a": pd.Categorical.from_codes(blobs[1], order, ordered=True)})
    jaxnlm.save(linear().fit(frame, blobs[1]), tmp_path / "m")
    model = jaxnlm.load(tmp_path / "m")
    assert "low < mid < high" in treatments(model)["a"]
    assert [
        own.get_text() for own in jaxnlm.plots.effects(model, frame).axes[0].get_yticklabels()
    ] == order


def test_declaring_every_column_of_a_wide_table_takes_linear_work(monkeypatch):
    asked, name = [], Table.name
    monkeypatch.setattr(Table, "name", lambda table, k: asked.append(k) or name(table, k))
    x = np.random.default_rng(0).normal(size=(30, 300))
    linear(kinds=dict.fromkeys(range(300), "number")).fit(x, x[:, 0] > 0)
    assert len(asked) < 30 * 300
