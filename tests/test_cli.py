import csv
import io
import json
import os
import re
import signal
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import smooth
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

import jaxnlm
from jaxnlm._cli.main import main

LABELS = np.array(["=1+1", "-1", "NA"])


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["jaxnlm", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert (stop.value.code or 0) == status, err
        return err if status else out

    return run


@pytest.fixture
def frame(blobs, tmp_path):
    x, y = blobs
    frame = pd.DataFrame(
        {
            "id": [f"{k:03}" for k in range(90)],
            "größe": x[:, 0].round(2),
            "b": x[:, 1].round(2),
            "site": ["x", "y"] * 45,
            "kind": LABELS[y],
        }
    )
    frame.loc[3, "b"] = np.nan
    frame.to_csv(tmp_path / "clean.csv", index=False)
    return frame


@pytest.mark.parametrize("kind", ["gaussian", "product-units", "paper --n-basis 6"])
def test_fit_predict_evaluate(run, frame, kind):
    facts = json.loads(run(f"fit clean.csv -t kind -o m.npz --json --drop site --model {kind}"))
    assert facts["totals"] == [30, 30, 30] and "site" not in str(facts["columns"])
    header, *rows = csv.reader(io.StringIO(run("predict m.npz clean.csv --id id")))
    assert header == ["id", "prediction", "-1", "'=1+1", "NA"] and rows[7][0] == "007"
    assert {row[1] for row in rows} == {"-1", "'=1+1", "NA"}
    model = jaxnlm.load("m.npz")
    assert_allclose(np.array(rows)[:, 2:].astype(float), model.predict_proba(frame))
    scores = json.loads(run("evaluate m.npz clean.csv --json"))
    assert_allclose(scores["error"], (model.predict(frame) != frame["kind"]).mean())
    assert_allclose(scores["log_loss"], log_loss(frame["kind"], model.predict_proba(frame)))
    assert scores["error"] < 0.2 and "leave-one-out error" in run("summary m.npz")


def text(frame, **options):
    return frame.to_csv(index=False, **options)


SAVED = {
    "semicolons": lambda f: text(f, sep=";", decimal=",").encode(),
    "tabs": lambda f: text(f, sep="\t").encode(),
    "mark": lambda f: text(f, lineterminator="\r\n").encode("utf-8-sig"),
    "utf-16": lambda f: text(f, sep="\t").encode("utf-16"),
    "windows": lambda f: text(f).encode("cp1252"),
    "empty rows": lambda f: text(f).replace("\n", "\n\n,,,,\n", 4).encode(),
    "title": lambda f: ("Survey, 2020\n\n" + text(f)).encode(),
    "padded title": lambda f: ("Survey,,,,\n" + text(f)).encode(),
    "spaces": lambda f: text(f).replace(",", " , ").encode(),
    "missing": lambda f: text(f, na_rep="#N/A").encode(),
    "parquet": lambda f: f.to_parquet(),
}


@pytest.mark.filterwarnings("default:the empty rows")
@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(run, frame, name, tmp_path):
    (tmp_path / "messy").write_bytes(SAVED[name](frame))
    assert run("fit messy -t kind -o a.npz") == run("fit clean.csv -t kind -o b.npz")
    assert run("predict a.npz messy") == run("predict b.npz clean.csv")


def test_workbooks_and_parquet_in_and_out(run, frame):
    frame.assign(kind=frame["kind"].str.lstrip("=")).to_excel("in.xlsx", index=False, startrow=2)
    run("fit clean.csv -t kind -o m.npz")
    assert run("predict m.npz in.xlsx") == run("predict m.npz clean.csv")
    run("predict m.npz clean.csv -o out.xlsx --interval 0.9")
    run("predict m.npz clean.csv -o out.parquet")
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert (sheet["C1"].value, sheet["C1"].data_type, sheet.max_column) == ("=1+1", "s", 10)
    assert [cell.value for cell in sheet["A"]][1:] == pd.read_parquet("out.parquet")[
        "prediction"
    ].tolist()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit clean.csv -t knid -o m.npz", "did you mean 'kind'"),
        ("fit clean.csv -t größe -o m.npz", "'größe' looks continuous"),
        ("fit clean.csv -t id -o m.npz", "'id' looks like an identifier"),
        ("fit clean.csv -t kind -o ./clean.csv", "is an input"),
        ("fit clean.csv -t kind -o m.npz --report clean.csv", "is an input"),
        ("fit clean.csv -t kind -o no/m.npz", "folder does not exist"),
        ("fit clean.csv -t kind -o m.npz --max-units 2", "does not apply"),
        ("fit typo.csv -t kind -o m.npz", "column 'b', line 12: '1.o'"),
        ("fit cased.csv -t kind -o m.npz", "'YES' and 'Yes'"),
        ("fit ragged.csv -t kind -o m.npz", "line 42 has 6 fields"),
        ("fit clean.csv -t kind -o typo.csv", "cannot be written as .csv"),
        ("predict m.npz clean.csv -o out.xls", "cannot be written as .xls"),
        ("fit clean.csv -t kind -o locked.npz", "read-only"),
        ("predict m.npz clean.csv", "not a jaxnlm model"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(run, frame, tmp_path, line, cause):
    frame.assign(b=frame["b"].astype(object).mask(frame.index == 10, "1.o")).to_csv(
        "typo.csv", index=False
    )
    frame.assign(kind=["Yes", "YES", "No"] * 30).to_csv("cased.csv", index=False)
    (tmp_path / "ragged.csv").write_text(text(frame).replace("\n040,", "\n040,7,"))
    (tmp_path / "m.npz").write_text("old")
    (tmp_path / "locked.npz").touch(0o444)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    message = run(line, status=1)
    assert cause in message and message.count("\n") == 1
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_groups_counts_and_declared_kinds(run, frame):
    frame.assign(ward=np.arange(90) // 3, zone=np.arange(90) % 4).to_csv("t.csv", index=False)
    facts = json.loads(run("fit t.csv -t kind -o m.npz --json --group ward --kind zone=category"))
    assert facts["repeats"]["groups"] == 30 and "4 levels" in str(facts["columns"])
    dead = np.arange(10, 190, 20)
    pd.DataFrame({"dose": dead / 7, "alive": 200 - dead, "dead": dead}).to_csv("c", index=False)
    facts = json.loads(run("fit c -t alive,dead -o m.npz --json --repeats counts"))
    assert facts["totals"] == [990, 810] and facts["repeats"]["dispersion"] == 1
    assert json.loads(run("evaluate m.npz c --json"))["error"] == pytest.approx(
        np.minimum(dead, 200 - dead).mean() / 200
    )


def test_from_a_table_to_a_handed_over_model(run, frame, tmp_path):
    frame.assign(kind=np.where(frame["kind"] == "NA", "no", "yes"), w=2.5).to_csv("t", index=False)
    run("fit t -t kind -o m.npz --weight w --report a.html --test t")
    run("report m.npz t -o b.html --test t")
    assert (tmp_path / "a.html").read_text() == (tmp_path / "b.html").read_text()
    out = pd.read_csv(io.StringIO(run("predict m.npz t --explain --threshold 0.9")))
    assert_allclose(out.filter(like="yes: ").sum(axis=1), np.log(out["yes"] / out["no"]))
    assert ((out["prediction"] == "yes") == (out["yes"] >= 0.9)).all()
    scores = json.loads(run("evaluate m.npz t --json --costs 0,9;1,0"))
    assert scores["sensitivity"] == pytest.approx((out["yes"] >= 0.9)[frame["kind"] != "NA"].mean())
    assert (
        np.sum(scores["confusion"]) == 90 * 2.5
        and scores["intervals"]["auc"][0] > scores["constant"]["auc"]
    )
    run("export m.npz -o m.onnx")
    assert b"probabilities" in (tmp_path / "m.onnx").read_bytes()


def test_predictions_keep_classes_and_ids_as_they_are(run, frame):
    ids = [str(10**19 + k) for k in range(90)]
    frame.assign(id=ids, kind=["AA", "Aa", "aa"] * 30).to_csv("t.csv", index=False)
    run("fit t.csv -t kind -o m.npz")
    run("predict m.npz t.csv --id id -o out.parquet")
    out = pd.read_parquet("out.parquet")
    assert [*out] == ["id", "prediction", "AA", "Aa", "aa"] and out["id"].tolist() == ids


def test_a_saved_index_is_not_an_input(run, frame):
    frame.sort_values("kind").reset_index(drop=True).sample(frac=0.6, random_state=0).to_parquet(
        "a"
    )
    facts = json.loads(run("fit a -t kind -o m.npz --json"))
    assert (
        "identifier" in {c["name"]: c["treatment"] for c in facts["columns"]}["__index_level_0__"]
    )


def test_spelling_is_remembered_from_the_fit(run, tmp_path):
    days = pd.date_range("2020-01-01", periods=90, freq="4D").strftime("%d.%m.%Y")
    rows = [f"{day};{1 + k % 3}.{k:03};{k},5;{k > 45}" for k, day in enumerate(days)]
    (tmp_path / "train").write_text("\n".join(["day;count;size;label", *rows]))
    (tmp_path / "doubtful").write_text("day;count;size\n02.11.2020;2.800;1")
    (tmp_path / "plain").write_text("day,count,size\n2020-11-02,2800,1")
    run("fit train -o m.npz")
    assert run("predict m.npz doubtful") == run("predict m.npz plain")
    (tmp_path / "other").write_text("day;count;size\n02.11.2020;2.800;1\n11.30.2020;2.800;1")
    assert "may be day first or month first" in run("predict m.npz other", status=1)


@pytest.mark.slow
def test_verify_holds_and_can_fail(run, monkeypatch):
    assert "0 fail" in run("verify")
    failing = jaxnlm.verify.Report((jaxnlm.verify.Check("wrong", 1.0, 0.1),))
    monkeypatch.setattr(jaxnlm.verify, "check_examples", lambda: failing)
    run("verify", status=1)


def test_the_demo(run):
    assert float(re.search(r"error +([\d.]+)%", run("demo").split("Held-out")[1])[1]) < 8


@pytest.mark.skipif(os.name == "nt", reason="sends SIGINT")
def test_ctrl_c_stops_a_fit_at_once(tmp_path):
    x, y, _ = smooth(30_000, 8)
    pd.DataFrame(x).add_prefix("x").assign(label=y).to_csv(tmp_path / "big.csv", index=False)
    (tmp_path / "m.npz").write_text("old")
    command = [
        sys.executable,
        "-m",
        "jaxnlm",
        "--no-cache",
        "fit",
        "big.csv",
        "-o",
        "m.npz",
        "--n-basis",
        "2000",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE) as process:
        process.stderr.read(1)
        process.send_signal(signal.SIGINT)
        assert process.wait(3) == -signal.SIGINT and b"Traceback" not in process.stderr.read()
    assert (tmp_path / "m.npz").read_text() == "old"
