import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

from jaxnlm._tables.reading import read_table
from jaxnlm._tables.schema import read_numbers


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "table").write_bytes(text.encode(encoding))
        return read_table(str(tmp_path / "table"))

    return read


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
    ],
)
def test_the_table_is_found(read, text, values):
    table = read(text)
    np.testing.assert_array_equal(read_numbers(table, table.find("b")).values, values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n3,4\n5,6\n", "line 1 holds numbers"),
        ("a,b\n1,2\n\n3\n4,5\n", "line 4 has 1 fields"),
        ('a,b\n1,"x\n2,y\n', "line 2 has a quote"),
        ('b,answers\n7.125,"1,2"\n6.250,3\n', "line 3: '6.250' may hold"),
        ("a,b\nx,1,2\ny,3,4\n", "line 2 has 3 fields, but the header on line 1 has 2"),
        ("a,b\n", "at least one row"),
        ("", "at least one row"),
    ],
)
def test_a_doubtful_file_is_refused(read, text, message):
    with pytest.raises(ValueError, match=message):
        read_numbers(read(text), 0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(read, encoding):
    assert read("°C,£\n1,2\n", encoding).names == ("°C", "£")


def test_lines_are_those_of_the_file(read):
    table = read('Title\n\na,b,c\n1,"two\nlines",1\n,,\n2,x,2\n,,\n')
    assert table.lines.tolist() == [4, 7] and table.empty_lines == (6,)


def test_a_sheet_keeps_its_numbers_among_text_and_notes(tmp_path):
    book = openpyxl.Workbook()
    rows = [["a", "b"], ["1,5", 1.5, None, "mean", 2], [1.234, "NA"], [2.345, 2.345], [1, 1]]
    for row in rows:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    table = read_table(str(tmp_path / "t.xlsx"))
    assert read_numbers(table, table.find("a")).values.tolist() == [1.5, 1.234, 2.345, 1]
    np.testing.assert_array_equal(read_numbers(table, 1).values, [1.5, np.nan, 2.345, 1])


def test_nested_cells_are_refused(tmp_path):
    pd.DataFrame({"a": [[1, 2], [3, 4]]}).to_parquet(tmp_path / "t")
    with pytest.raises(ValueError, match="each cell"):
        read_table(str(tmp_path / "t"))


@settings(max_examples=40)
@given(st.lists(st.text('ab,;|\t"\n ', min_size=1), min_size=3), st.sampled_from(",;\t"))
def test_any_text_survives(tmp_path_factory, cells, separator):
    cells, path = [f"x{cell}y" for cell in cells], tmp_path_factory.mktemp("text") / "table"
    pd.DataFrame({"n": 1.5, "text": cells}).to_csv(path, index=False, sep=separator)
    assert read_table(str(path)).column(1).tolist() == cells
