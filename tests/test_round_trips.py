"""A table predicts alike from its frame and from every file, whole or a row at a time."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose

import jaxnlm
from jaxnlm._tables.reading import Source, read_table

ROWS = 40
COLUMNS = {
    "fractions": lambda rng: rng.normal(size=ROWS) * 10.0 ** rng.integers(-6, 9),
    "thousandths": lambda rng: rng.uniform(1, 900, ROWS).round(3),
    "whole": lambda rng: pd.array(rng.integers(-5, 5, ROWS), "Int64"),
    "truth": lambda rng: pd.array(rng.random(ROWS) < 0.5, "boolean"),
    "words": lambda rng: rng.choice(["Zürich", 'a "b"', "x,y;z", "東京", "1st"], ROWS),
    "mixed": lambda rng: np.array([True, False, "unknown"], object)[rng.integers(3, size=ROWS)],
    "codes": lambda rng: rng.choice(["007", "010", "1_11", "11_1"], ROWS),
    "categorical": lambda rng: pd.Categorical(rng.integers(3, size=ROWS)),
    "days": lambda rng: pd.to_datetime(rng.integers(20_000, size=ROWS), unit="D"),
    "moments": lambda rng: pd.to_datetime(rng.integers(10**9, size=ROWS), unit="s"),
    "durations": lambda rng: pd.to_timedelta(rng.integers(10**6, size=ROWS), unit="s"),
}
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "txt": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=","),
    "parquet": lambda frame, path: frame.astype(
        {name: "string" for name in frame if name == "mixed"}
    ).to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "ods": lambda frame, path: frame.to_excel(path, index=False),
}


@pytest.mark.filterwarnings("ignore:column")
@settings(max_examples=12)
@given(st.sets(st.sampled_from(sorted(COLUMNS)), min_size=2), st.integers(0, 1000), st.booleans())
def test_every_file_predicts_as_its_frame(tmp_path_factory, names, seed, gaps):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("trip")
    frame = pd.DataFrame({name: COLUMNS[name](rng) for name in sorted(names)})
    frame = frame.mask(gaps & (rng.random(frame.shape) < 0.1)).assign(last=rng.normal(size=ROWS))
    y = np.arange(ROWS) % 2

    model = jaxnlm.NLMClassifier(structure="linear").fit(frame, y).model_
    model.weights[:] = rng.normal(size=model.weights.shape) / 4  # so that every column counts
    expected = model.predict_proba(frame)
    for ending, write in WRITERS.items():
        for rows in (slice(None), slice(row := rng.integers(ROWS), row + 1)):
            write(frame[rows], path := folder / f"table.{ending}")
            source = Source(str(path), decimal="," if ending == "txt" and rows.stop else None)
            found = model.predict_proba(read_table(source))
            assert_allclose(found, expected[rows], atol=1e-6, err_msg=ending)
