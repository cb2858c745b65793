"""A file as people really save it gives the result of a clean one."""

import json
from collections import Counter

import openpyxl
import pandas as pd
import pytest
from conftest import refused
from samples import account, as_csv, table, triples, write

from wel_jax import WelError, read_annotations
from wel_jax.data.formats import grid
from wel_jax.data.inputs import read_inputs

ROWS = [
    ["id", "text", "annotator", "label"],
    *(
        [n, f"café {n}, “ok”", who, (n + k) % 3]
        for n in range(1, 7)
        for k, who in enumerate(["ann", "bo"])
    ),
]


SAVED = {
    "bom": as_csv(ROWS).encode("utf-8-sig"),
    "utf-16": as_csv(ROWS, delimiter="\t").encode("utf-16"),
    "utf-16 unmarked": as_csv(ROWS).encode("utf-16-le"),
    "windows": as_csv(ROWS).encode("cp1252"),
    "semicolons": as_csv(ROWS, delimiter=";").encode(),
    "sep line": ("sep=;\n" + as_csv(ROWS, delimiter=";")).encode(),
    "old mac": as_csv(ROWS, lineterminator="\r").encode(),
    "titles": as_csv([["Survey", "", "", ""], ["Made on", "Monday"], [], *ROWS]).encode(),
    "empty rows": as_csv([ROWS[0], [], *ROWS[1:5], ["", "", "", ""], *ROWS[5:], []]).encode(),
    "header twice": as_csv([*ROWS[:5], ROWS[0], *ROWS[5:]]).encode(),
    "case": as_csv(
        [["ID", " Text", "Annotator ", "LABEL"], *ROWS[1:-1], [6, ROWS[-1][1], "BO", 1]]
    ).encode(),
    "spaces": as_csv([[f" {cell} " for cell in row] for row in ROWS]).encode(),
    "floats": as_csv(
        [*ROWS[:4], *([f"{a}.0", b, c, f"{d}.0"] for a, b, c, d in ROWS[4:])]
    ).encode(),
    "decimal commas": as_csv(
        [ROWS[0], *([a, b, c, f"{d},0"] for a, b, c, d in ROWS[1:])], delimiter=";"
    ).encode(),
    "blank labels": as_csv(
        [*ROWS, [1, ROWS[1][1], "cy", ""], [9, "unjudged", "ann", " "]]
    ).encode(),
    "index": as_csv([["", *ROWS[0]], *([n, *row] for n, row in enumerate(ROWS[1:]))]).encode(),
    "long cell": as_csv(
        [[*ROWS[0], "page"], *([*row, "x" * 200_000] for row in ROWS[1:])]
    ).encode(),
    "trailing delimiter": as_csv([ROWS[0], *([*row, ""] for row in ROWS[1:])]).encode(),
}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("piece", [5, 8192], ids=["large", "small"])
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, monkeypatch, way, piece):
    monkeypatch.setattr(grid, "PIECE", piece)
    (tmp_path / "saved.csv").write_bytes(SAVED[way])
    data = read_annotations(tmp_path / "saved.csv")
    assert triples(data) == Counter(((text,), who, str(label)) for _, text, who, label in ROWS[1:])
    assert (data.ids, data.classes, data.values) == (list("123456"), ("0", "1", "2"), (0, 1, 2))


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.json"])
def test_plain_letters_get_no_note_on_their_encoding(tmp_path, name):
    path = write(tmp_path / name, [{"id": "0", "text": "The bus was late, again", "label": "1"}])
    assert not any("decoded" in line for line in account(path))


def test_broken_utf8_is_not_silently_read_as_another_encoding(tmp_path):
    (tmp_path / "a.csv").write_bytes("text,label\nمرحبا,x\n".encode() + b"\xff,y\n")
    assert any(line.startswith("decoded as ") for line in account(tmp_path / "a.csv"))
    message = refused("inspect", tmp_path / "a.csv", "--encoding=utf-8")
    assert "line 3" in message and "that it was saved in with --encoding." in message
    (tmp_path / "b.csv").write_bytes("text,label\nمرحبا,x\n".encode("cp1256"))
    assert read_annotations(tmp_path / "b.csv", encoding="cp1256").texts == [("مرحبا",)]


def test_a_fault_late_in_a_large_file_is_still_named(tmp_path):
    content = "text,label\n" + "a,x\nb,y\n" * 5000 + '"open,x\nb,y\nsay "c",y\n'
    assert "line 10002: a quotation mark" in refused("inspect", table(tmp_path, content))


@pytest.mark.parametrize("padding", [0, 12_000])
@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "it’s ok"),
        ("cp1252", "costs 5€"),
        ("cp1252", "un déjà vu, mais « ça va très bien »"),
        ("cp1251", "суп был холодным, но хлеб очень вкусный"),
        ("cp1256", "الشاي ساخن والخبز طازج هذا الصباح"),
        ("gb18030", "这家店的汤是冷的"),
        ("shift_jis", "バスが遅れました"),
        ("utf-16", "这家店的汤是冷的"),
        ("utf-32", "Größe"),
        ("utf-8", "Ã© 😀😀 ¯\\_(ツ)_/¯"),
    ],
)
def test_an_encoding_is_found_however_late_it_shows(tmp_path, encoding, text, padding):
    rows = [["text", "label"], *[["a line of plain letters", "x"]] * padding, [text, "y"]]
    (tmp_path / "a.csv").write_bytes(as_csv(rows).encode(encoding))
    assert read_annotations(tmp_path / "a.csv").texts[-1] == (text,)


@pytest.mark.parametrize(
    "texts",
    [
        ['"Never again', "fine", 'a full 12"', "last"],
        ['"Never again', 'a full 12"'],
        ['"open', "b", 'say "c" now'],
        ['"Hi" she said', "b", '"open at the end'],
    ],
)
@pytest.mark.parametrize("columns", [["text", "label"], ["id", "label", "text"]])
def test_stray_quotes_in_a_tsv_are_text(tmp_path, texts, columns):
    rows = [{"id": str(n), "text": text, "label": "xy"[n % 2]} for n, text in enumerate(texts)]
    lines = ["\t".join(columns), *("\t".join(row[c] for c in columns) for row in rows)]
    path, expected = table(tmp_path, "\n".join(lines), "a.tsv"), [(text,) for text in texts]
    assert read_annotations(path).texts == expected
    assert [text for piece in read_inputs(path, ["text"]) for text in piece.texts] == expected


def test_stray_quotes_in_a_csv_are_refused_and_prose_is_not(tmp_path):
    swallowing = 'id,text,label\n1,"Never,x\n2,fine,y\n3,a full 12",y\n4,last,x\n'
    assert "line 2: a quotation mark" in refused("inspect", table(tmp_path, swallowing))
    letter = "Dear Sir, hello\nwell, yes, no\nBest, me"
    rows = [["id", "text", "label"], [1, letter, "x"], [2, "b", "y"]]
    assert read_annotations(table(tmp_path, as_csv(rows))).texts == [(letter,), ("b",)]


@pytest.mark.parametrize(
    "content",
    [
        'text,label\n"Never,x\nfine,y\na full 12",y\nlast,x\n',
        'text,label\n"Never,x\na full 12",y\nlast,x\n',
        'id,text\n1,"Never\n2,fine\n3,a full 12"\n4,last\n',
        'id,text\n1,"Never\n2,a full 12"\n',
        'text\n"Never\nfine\nsay "hi" now\n',
    ],
)
def test_stray_quotes_in_a_narrow_csv_are_refused(tmp_path, content):
    with pytest.raises(WelError, match="line 2: a quotation mark"):
        list(read_inputs(table(tmp_path, content), ["text"]))


@pytest.mark.parametrize("text", ["it cost 1,000\nand more", "Dear Sir,\n\nhello", "a,\nb,\nc"])
def test_line_breaks_in_quotes_are_read_and_counted(tmp_path, text):
    path = table(tmp_path, as_csv([["text", "label"], ["first", 1], [text, 0]]))
    assert read_annotations(path).texts == [("first",), (text,)]
    assert account(path)[-1].endswith("each read as one: 1, the first on line 3")


def test_a_workbook_with_notes_a_title_and_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["How to label"])
    sheet = book.create_sheet("votes")
    rows = [["Round one"], ["id", "text", "rater", "label"], [1, "a_x000D_\nb", "x", "ok"]]
    for row in [*rows, [None, None, "y", "rude"], [2, "c", "x", "ok"]]:
        sheet.append(row)
    for cells in ("A1:D1", "A3:A4", "B3:B4"):
        sheet.merge_cells(cells)
    book.save(tmp_path / "a.xlsx")
    expected = [(("a\nb",), "x", "ok"), (("a\nb",), "y", "rude"), (("c",), "x", "ok")]
    assert triples(read_annotations(tmp_path / "a.xlsx")) == Counter(expected)


def test_json_lines_may_change_their_keys_and_types_late(tmp_path, monkeypatch):
    monkeypatch.setattr(grid, "PIECE", 2)
    lines = ['{"id": 1, "text": "2024-01-01", "label": 0}'] * 3
    lines += ['{"id": 9007199254740993, "text": 7, "label": 1.0, "more": {"a": NaN}}', ""]
    lines += ['{"id": "09", "text": "a\tb", "label": "1"}']
    data = read_annotations(table(tmp_path, "\n".join(lines), "a.jsonl"))
    assert (data.ids, data.classes) == (["1", "9007199254740993", "09"], ("0", "1"))
    assert data.texts == [("2024-01-01",), ("7",), ("a\tb",)]


@pytest.mark.parametrize("source", ["file", "records", "columns", "frame"])
def test_half_an_emoji_is_replaced_wherever_it_stands(tmp_path, source):
    row = {"id": "i\ud83d", "text": "a\ud83d", "rater": "r\udc00", "say\udc00": "x\ud83d"}
    columns = {name: [cell] for name, cell in row.items()}
    frame = pd.DataFrame([list(row.values())], columns=pd.Index(row, dtype=object), dtype=object)
    sources = {
        "file": table(tmp_path, json.dumps([row]), "a.json"),
        "records": [row],
        "columns": columns,
    }
    data = read_annotations(sources.get(source, frame), label="say\udc00")
    assert triples(data) == {(("a\ufffd",), "r\ufffd", "x\ufffd"): 1}
    assert data.ids == ["i\ufffd"]
