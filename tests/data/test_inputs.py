"""The reader of texts to predict on."""

import pytest
from samples import table, write

from wel_jax.data.formats import grid
from wel_jax.data.inputs import read_inputs


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx", "csv.gz"])
def test_rows_come_in_pieces_and_in_order(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(grid, "PIECE", 1)
    rows = [{"id": f"i{n}", "text": f" t{n}" * (n != 5)} for n in range(10)]
    pieces = list(read_inputs(write(tmp_path / f"a.{suffix}", rows), ["text"]))
    assert [len(piece.texts) for piece in pieces] == [8, 2]
    assert pieces[0].texts[4:7] == [("t4",), ("",), ("t6",)]
    assert pieces[1][:3] == ({"id": ["i8", "i9"]}, [("t8",), ("t9",)], None)


def test_a_dialogues_last_turn_comes_alone_and_blanks_raise_no_warning(tmp_path, caplog):
    (piece,) = read_inputs(table(tmp_path, "hi\n\nbye\n", "a.txt"), ["first", "second", "last"])
    assert piece.texts == [("hi",), ("",), ("bye",)]
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_tokens_are_joined_as_in_training(tmp_path):
    path = write(tmp_path / "a.jsonl", [{"tokens": ["no", "way"]}, {"tokens": []}])
    assert next(read_inputs(path, ["tokens"])).texts == [("no way",), ("",)]


def test_in_one_column_a_text_may_equal_the_header(tmp_path):
    (piece,) = read_inputs(table(tmp_path, "text\nhi\ntext\nbye\n"), ["text"])
    assert piece.texts == [("hi",), ("text",), ("bye",)]


def test_lines_that_quotes_join_in_one_column_are_reported(tmp_path, caplog):
    caplog.set_level("INFO", "wel_jax")
    (piece,) = read_inputs(table(tmp_path, 'text\n"Never\nfine\na full 12"\nlast\n'), ["text"])
    assert piece.texts == [("Never\nfine\na full 12",), ("last",)]
    assert "each read as one: 1, the first on line 2" in caplog.text
