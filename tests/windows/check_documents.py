"""Documents on Windows, where the parser runs behind a virtual environment's launcher."""

import time

import psutil
from document_support import paragraph, pdf, shape, slides, word, workbook
from support import write

from anymo.search.sources.formats import parser_process


def test_each_format_is_read(ws, root):
    files = {
        "a.pdf": pdf("Cover", "A walrus"),
        "b.docx": word(paragraph("The walrus")),
        "日本/c.pptx": slides((shape("One walrus"), "")),
        "d.xlsx": workbook({"Größe": {1: ["walrus", 2]}}),
    }
    write(root, files)
    assert sorted(hit.location for hit in ws.query("walrus")) == [
        "a.pdf, page 2",
        "b.docx, page 1",
        "d.xlsx, sheet Größe",
        "日本/c.pptx, slide 1",
    ]


def test_a_parser_that_swells_is_ended_with_its_launcher(ws, root, monkeypatch):
    monkeypatch.setattr(parser_process, "MOST_MEGABYTES", 150)
    write(root, {"a.docx": word("<w:p/>" * 10_000_000), "b.pdf": pdf("walrus")})
    time.sleep(0.05)
    before = set(psutil.pids())
    assert ws.status()["index"]["skipped"] == {"takes over 150 MB of memory to read": ["a.docx"]}
    assert [hit.path for hit in ws.query("walrus")] == ["b.pdf"]
    time.sleep(0.5)
    assert set(psutil.pids()) <= before
