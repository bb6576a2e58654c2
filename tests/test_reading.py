import datetime
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

from jaxnlm._tables.cells import distinct
from jaxnlm._tables.reading import Source, read_parts, read_table
from jaxnlm._tables.values import read_values


@pytest.fixture
def read(tmp_path):
    def read(data, **options):
        (tmp_path / "table").write_bytes(data.encode() if isinstance(data, str) else data)
        return read_table(Source(str(tmp_path / "table"), **options))

    return read


def texts(table, position):
    words, places = distinct(table.column(position))
    return [words[k] for k in places]


def workbook(rows, change=lambda book: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book)
    book.save(data := io.BytesIO())
    return data.getvalue()


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a;b\n1,5;2,5\n3,5;4,5\n", [2.5, 4.5]),
        ("a, cm;b\n1,5;1.234\n3,5;2.000\n", [1234, 2000]),
        ("Survey, wave 1, final\n\na\tb\n1\t2\n3\t4\n5\t6\n", [2, 4, 6]),
        ("Iris data, 2024\na,b,c\n1.5,2,x\n2.5,4,y\n", [2, 4]),
        ('a,b\n"x" ,1\n"Big" one,2\n', [1, 2]),
        ("a|c,b\nx|y,1\nz|w,2\n", [1, 2]),
        ("a;b\n" + "1;1\n" * 40 + "2,5;1.234\n", [1] * 40 + [1234]),
        ("sep=;\na;b\n1;2\n3;4", [2, 4]),
        ('a,b\r"see me\r",1\r"x",2\r', [1, 2]),
        (",b\n0,5\n1,7\n", [5, 7]),
        ("a,b,\n1,2\n,,\n3,4,,\n", [2, 4]),
        ('b\n1\n""\n\n3\n', [1, np.nan, 3]),
        ('a\tb\nx\t1\n"\t2\n"\t3\ny\t4\n', [1, 2, 3, 4]),
    ],
)
def test_the_table_is_found(read, text, values):
    table = read(text)
    np.testing.assert_array_equal(read_values(table, table.find("b")).values, values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n3,4\n5,6\n", "line 1 holds data"),
        ("a,b\n1,2\n\n3\n4,5\n", "line 4 has 1 fields"),
        ('a,b\n1,"x\n2,y\n', "line 2 has a quote"),
        ('b,answers\n7.125,"1,2"\n6.250,3\n', "line 2: '7.125' may hold"),
        ("a,b\nx,1,2\ny,3,4\n", "line 2 has 3 fields, but the header on line 1 has 2"),
        ("a,b\n", "at least one row"),
        ("", "at least one row"),
    ],
)
def test_a_doubtful_file_is_refused(read, text, message):
    with pytest.raises(ValueError, match=message):
        read_values(read(text), 0)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b,c\n,kg,m\nx,1,2\ny,3,4\nx,5,6\n", "line 2 is skipped: it holds units"),
        ("a,b,c\nx,1,2\ny,3,4\nx,5,6\nTotal,9,12\n", "line 5 is skipped: it holds totals"),
    ],
)
def test_units_and_totals_are_skipped_and_named(read, text, cause):
    with pytest.warns(UserWarning, match=cause):
        assert read_values(read(text), 1).values.tolist() == [1, 3, 5]


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *(
            (name, ["Zürich", "Genève", "£5"])
            for name in ("utf-8", "utf-8-sig", "utf-16", "cp1252")
        ),
        ("shift_jis", ["東京都", "おおさか", "ホッカイドウ"]),
        ("gbk", ["北京市", "上海市", "广东省"]),
        ("cp1251", ["Москва", "Новосибирск", "Казань"]),
    ],
)
def test_encodings(read, encoding, words):
    text = "city,n\n" + "".join(f"{word},1\n" for word in words * 5)
    assert texts(read(text.encode(encoding)), 0) == words * 5


def test_a_stray_byte_garbles_nothing(read):
    data = b"city,n\n" + "Zürich,1\n".encode() * 9 + b"Gen\xe8ve,2\n"
    with pytest.raises(ValueError, match="--encoding"):
        read(data)
    assert texts(read("a,n\nŁódź,1\n".encode("cp1250"), encoding="cp1250"), 0) == ["Łódź"]


def test_lines_are_those_of_the_file(tmp_path):
    (tmp_path / "t").write_text('Title\n\na,b,c\n1,"two\nlines",1\n,,\n2,x,2\n,,\n')
    (table,) = read_parts(Source(str(tmp_path / "t")), empty := [])
    assert table.numbers.tolist() == [4, 7] and empty == [6]


def test_a_sheet_keeps_its_numbers_among_text_and_notes(read):
    rows = [["a", "b"], ["1,5", 1.5, None, "mean", 2], [1.234, "NA"], [2.345, 2.345], [1, 1]]
    table = read(workbook(rows))
    assert read_values(table, table.find("a")).values.tolist() == [1.5, 1.234, 2.345, 1]
    np.testing.assert_array_equal(read_values(table, 1).values, [1.5, np.nan, 2.345, 1])


def test_merged_cells_formulas_and_sheets(read):
    rows = [["a", "b"], ["x", 1], [None, 2], ["y", 3]]
    assert texts(read(workbook(rows, lambda book: book.active.merge_cells("A2:A3"))), 0) == [*"xxy"]
    with pytest.raises(ValueError, match="formula in B5 has no stored value"):
        read(workbook([*rows, ["z", "=B4+1"]]))
    two = workbook(rows, lambda book: book.copy_worksheet(book.active).append(["z", 4]))
    with pytest.raises(ValueError, match="choose one with --sheet"):
        read(two)
    assert read(two, sheet="sheet copy").shape == (4, 2)


def test_parquet_keeps_names_digits_and_durations(read):
    frame = pd.DataFrame({"T": [datetime.timedelta(1.5)], "t": np.uint64([10**19 + 1])})
    table = read(frame.to_parquet())
    assert table.names == ("T", "t") and texts(table, 1) == [str(10**19 + 1)]
    assert read_values(table, 0).values.tolist() == [1.5]


@settings(max_examples=60)
@given(
    st.lists(st.text('ab,;|\t"\n ', min_size=1), min_size=3),
    st.sampled_from(",;\t"),
    st.integers(1, 40),
)
def test_any_text_survives_in_blocks_of_any_size(tmp_path_factory, cells, separator, size):
    cells, path = [f"x{cell}y" for cell in cells], tmp_path_factory.mktemp("text") / "table"
    pd.DataFrame({"n": 1.5, "text": cells}).to_csv(path, index=False, sep=separator)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("jaxnlm._tables.delimited._BLOCK_CHARACTERS", 4 * size)
        patch.setattr("jaxnlm._tables.delimited._BLOCK_ROWS", 1)
        assert read_table(Source(str(path))).column(1).to_pylist() == cells
