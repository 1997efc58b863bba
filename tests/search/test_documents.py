import json
import struct
import subprocess
import sys
import time

import psutil
import pytest
from document_support import (
    archive,
    notebook,
    paragraph,
    pdf,
    shape,
    slides,
    table,
    word,
    workbook,
)
from support import KEY, hook, paths, run, stored_bytes, write

from anymo.search.sources.formats import kinds, parser_process
from anymo.search.sources.formats.json_escapes import unescaped
from anymo.search.sources.formats.pdf import read_pdf
from anymo.search.sources.formats.sheets import read_sheets
from anymo.search.sources.formats.slides import read_slides
from anymo.search.sources.formats.word import read_word

BREAK = '<w:r><w:br w:type="page"/></w:r>'
SEEN_BREAK = "<w:r><w:lastRenderedPageBreak/></w:r>"
PASSWORD = "Zq7Lm2-Xv9Rt4"


def write_and_settle(root, files):
    """A file that has only just changed is read again at the next query."""
    write(root, files)
    time.sleep(0.05)


def places(ws, text):
    return sorted(hit.location for hit in ws.query(text, max_results=20))


def skipped(ws):
    return ws.status()["index"]["skipped"]


@pytest.fixture
def parsers(monkeypatch):
    """The parsers' processes that were started."""
    started = []
    start = parser_process.start_child

    def start_and_note(module):
        started.append(start(module))
        return started[-1]

    monkeypatch.setattr(parser_process, "start_child", start_and_note)
    return started


def test_each_format_is_cited_by_its_sections(ws, root, parsers):
    write_and_settle(
        root,
        {
            "a.PDF": pdf("Cover", "", "Contents\nThe walrus clause"),
            "b.docx": word(paragraph("Cover") + paragraph("A walrus letter", BREAK)),
            "c.pptx": slides((shape("Title"), ""), (shape("Plan"), "Mention the walrus")),
            "d.xlsx": workbook({"Empty": {}, "Q3 costs": {4: ["walrus food", 12]}}),
            "e.ipynb": notebook({"source": "import os"}, {"source": ["x = 1\n", "walrus()"]}),
        },
    )
    assert places(ws, "walrus") == [
        "a.PDF, page 3",
        "b.docx, page 2",
        "c.pptx, slide 2",
        "d.xlsx, sheet Q3 costs",
        "e.ipynb, cell 2",
    ]
    (page,) = ws.query("clause")
    assert (page.snippet, page.lines) == ("Contents\nThe walrus clause", (1, 2))
    assert ws.query("food")[0].lines == (4, 4)
    assert [child.poll() is None for child in parsers] == [False]
    assert "a.PDF, page 3 " in run("query", "clause", cwd=root).stdout
    assert "c.pptx, slide 2 (" in run("context-pack", "mention", cwd=root).stdout


def test_a_pdf_joins_a_word_that_a_line_end_divides():
    ((_, text),) = read_pdf(pdf("The Häuser of the inter-\nnational walrus"))
    assert text == "The Häuser of the international walrus"


def test_word_gives_tables_boxes_and_notes_but_not_deleted_text():
    box = f"<w:txbxContent>{paragraph('boxed')}</w:txbxContent>"
    body = (
        paragraph("rus", "<w:ins><w:r><w:t>wal</w:t></w:r></w:ins>")
        + paragraph("kept", "<w:del><w:r><w:delText>gone</w:delText></w:r></w:del>")
        + f"<w:sdt><w:sdtContent>{table(['Name', 'Size'], ['Ann', '3'])}</w:sdtContent></w:sdt>"
        + f"<w:p><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback></w:p>"
    )
    beside = {kind: paragraph(f"in {kind}") for kind in ("header", "footer", "footnotes")}
    assert read_word(word(body, **beside)) == [
        ("page 1", "walrus\nkept\nName\tSize\nAnn\t3\n\nboxed"),
        ("headers and footers", "in header\nin footer"),
        ("footnotes", "in footnotes"),
    ]


def test_words_pages_count_each_break_once_and_pages_of_pictures_too():
    body = (
        paragraph("one")
        + paragraph("", BREAK)
        + paragraph("two", SEEN_BREAK)
        + paragraph("", SEEN_BREAK)
        + paragraph("four", SEEN_BREAK)
        + paragraph("five", "<w:pPr><w:pageBreakBefore/></w:pPr>" + SEEN_BREAK)
    )
    pages = [("page 1", "one"), ("page 2", "two"), ("page 4", "four"), ("page 5", "five")]
    assert read_word(word(body, stated_pages=5)) == pages


@pytest.mark.parametrize(("filler", "stated_pages"), [("words " * 2000, 1), ("short", 3)])
def test_word_is_cited_by_heading_where_its_pages_are_unknown(filler, stated_pages):
    styles = '<w:style w:styleId="berschrift1"><w:name w:val="heading 1"/></w:style>'
    heading = paragraph("Kosten", '<w:pPr><w:pStyle w:val="berschrift1"/></w:pPr>')
    data = word(paragraph(filler) + heading + paragraph("walrus"), stated_pages, styles=styles)
    assert read_word(data) == [("body", filler), ("under Kosten", "Kosten\nwalrus")]


def test_slides_give_groups_tables_and_notes():
    group = f"<p:grpSp>{shape('outer')}<p:grpSp>{shape('inner')}</p:grpSp></p:grpSp>"
    data = slides((group, "say this"), (table(["a", "b"], prefix="a"), ""))
    assert read_slides(data) == [("slide 1", "outer\ninner\n\nsay this"), ("slide 2", "a\tb")]


def test_sheets_give_values_and_dates():
    data = workbook({"S": {2: ["two\nlines", 4200, 0.1 + 0.2, (45366,), (45366.5,)]}})
    row = "two lines\t4200\t0.3\t2024-03-15\t2024-03-15 12:00:00"
    assert read_sheets(data) == [("sheet S", f"\n{row}")]


def test_secrets_are_redacted_in_text_columns_and_names(ws, root):
    rows = {1: ["user", "password", "note"], 2: ["walrus", PASSWORD], 3: ["bo", PASSWORD]}
    files = {
        "a.pdf": pdf(f"walrus {KEY}"),
        "b.xlsx": workbook({"logins": rows, KEY: {1: ["x"]}}),
        "c.docx": word(table(["user", "password"], ["walrus", PASSWORD])),
        "d.ipynb": notebook({"source": "walrus", "outputs": [{"text": f"\x1b[31m{KEY}\x1b[0m"}]}),
        "e.json": '["walrus", "' + KEY.replace("-", "\\u002d") + '"]',
        "f.json": json.dumps({"walrus": 1, "password": f"ä{PASSWORD}"}),
    }
    write_and_settle(root, files)
    assert sorted(paths(ws.query("walrus"))) == sorted(files)
    assert b"Zq7Lm2" not in stored_bytes(root)
    write(root, {"anymo.project.toml": '[index]\non_secret = "skip"'})
    assert set(skipped(ws)["holds a secret"]) >= set(files)


def test_bad_documents_are_skipped_with_the_reason_and_not_tried_again(ws, root, parsers):
    lock = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'1' * 64}> /U <{'2' * 64}> >>"
    bomb = bytearray(archive({"word/document.xml": "x"}))
    struct.pack_into("<I", bomb, bomb.rindex(b"PK\x01\x02") + 24, 3 << 30)  # Its expanded size.
    write_and_settle(
        root,
        {
            "cut.docx": word(paragraph("walrus"))[:200],
            "empty.pdf": b"",
            "merged.ipynb": "<<<<<<< HEAD\n{}",
            "deep.ipynb": "[" * 100_000,
            "slides.docx": slides((shape("walrus"), "")),
            "locked.pdf": pdf("walrus", trailer=f"{lock} /ID [<00> <00>]"),
            "locked.xlsx": b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"),
            "scan.pdf": pdf(""),
            "bomb.docx": bytes(bomb),
            "long.docx": word(paragraph("walrus " * 800_000)),
            "huge.pptx": b"",
            "far.xlsx": workbook({"S": {1: ["a"], 1_000_000: ["b", "c"]}}, columns=["A", "XFD"]),
            "z.pdf": pdf("walrus") + b" " * 600_000,
        },
    )
    with (root / "huge.pptx").open("wb") as file:
        file.truncate(kinds.MAX_DOCUMENT_BYTES + 1)
    assert skipped(ws) == {
        kinds.DAMAGED: ["cut.docx", "deep.ipynb", "empty.pdf", "merged.ipynb", "slides.docx"],
        "encrypted": ["locked.pdf", "locked.xlsx"],
        "expands to over 1 GB": ["bomb.docx"],
        "has a sheet that spans over 100,000,000 cells": ["far.xlsx"],
        "over 100 MB": ["huge.pptx"],
        "over 5,000,000 characters of text": ["long.docx"],
        "scanned, or without text": ["scan.pdf"],
    }
    write(root, {"new.md": "walrus too"})
    assert places(ws, "walrus") == ["new.md:1", "z.pdf, page 1"]
    assert len(parsers) == 1


def test_a_parser_that_swells_is_ended_and_the_next_file_is_read(ws, root, monkeypatch, parsers):
    monkeypatch.setattr(parser_process, "MOST_MEGABYTES", 100)
    write_and_settle(root, {"a.docx": word("<w:p/>" * 5_000_000), "b.pdf": pdf("walrus")})
    assert skipped(ws) == {"takes over 100 MB of memory to read": ["a.docx"]}
    assert places(ws, "walrus") == ["b.pdf, page 1"]
    assert [child.poll() is None for child in parsers] == [False, False]


@pytest.mark.parametrize(
    ("mishap", "reason"),
    [("suspend", "takes over 0.2 seconds to read"), ("kill", "crashed its parser")],
)
def test_a_parser_that_hangs_or_crashes_harms_no_query(ws, root, monkeypatch, mishap, reason):
    start = parser_process.start_child

    def start_and_harm(module):
        child = start(module)
        getattr(psutil.Process(child.pid), mishap)()
        return child

    monkeypatch.setattr(parser_process, "start_child", start_and_harm)
    monkeypatch.setattr(parser_process, "MOST_SECONDS", 0.2)
    write_and_settle(root, {"a.pdf": pdf("walrus") + b" " * 600_000, "b.md": "walrus"})
    assert places(ws, "walrus") == ["b.md:1"]
    assert skipped(ws) == {reason: ["a.pdf"]}


def test_status_names_the_extra_and_installing_it_is_enough(ws, root, parsers):
    def status_without_the_extra():
        code = "import sys; sys.modules['psutil'] = None; from anymo.__main__ import main; main()"
        command = [sys.executable, "-c", code, "status", "--json"]
        done = subprocess.run(command, cwd=root, capture_output=True, check=True)
        return json.loads(done.stdout)["index"]["skipped"]

    write_and_settle(root, {"a.pdf": pdf("walrus"), "b.ipynb": notebook({"source": "a walrus"})})
    ((reason, files),) = status_without_the_extra().items()
    assert "pip install '.[documents]'" in reason
    assert files == ["a.pdf"]
    assert places(ws, "walrus") == ["a.pdf, page 1", "b.ipynb, cell 1"]
    assert status_without_the_extra() == {}  # Two installations do not undo each other's work.


def test_hooks_parse_no_document(ws, root, parsers):
    write(root, {"a.pdf": pdf("walrus")})
    hook(ws, "SessionStart", "s")
    hook(ws, "UserPromptSubmit", "s", prompt="where does the walrus live")
    assert parsers == []


def test_a_notebook_is_read_without_its_images(ws, root):
    image = "iVBORw0KGgo" * 100_000
    plot = {"image/png": image, "text/plain": ["<Figure>"], "application/json": float("nan")}
    outputs = [{"data": plot}, {"ename": "KeyError", "evalue": "'Größe'"}]
    log = {"text": ["first epoch\n", "loss 0.5\n" * 700_000]}
    cells = [
        {"source": f"A heron ![](data:image/png;base64,{image}) \ud83d"},
        {"source": "plot(walrus)", "outputs": outputs},
        {"source": "train()", "outputs": [log]},
    ]
    old = {"worksheets": [{"cells": [{"input": ["ibis()"]}]}]}
    write(root, {"a.ipynb": notebook(*cells), "old.ipynb": json.dumps(old).encode("utf-8-sig")})
    write(root, {".ipynb_checkpoints/a-checkpoint.ipynb": notebook({"source": "heron"})})
    assert [hit.snippet for hit in ws.query("heron")] == ["A heron ![]() ?"]
    assert ws.query("Größe")[0].snippet == "plot(walrus)\n\n<Figure>\nKeyError: 'Größe'"
    assert places(ws, "epoch") == ["a.ipynb, cell 3"]
    assert places(ws, "ibis") == ["old.ipynb, cell 1"]


def test_words_in_json_escapes_are_found_on_their_lines(ws, root):
    lines = ['"a\\u000ab\\u2028c"', *['"filler"'] * 200, json.dumps({"text": "письмо"})]
    write(root, {"a.jsonl": "\n".join(lines), "b.py": json.dumps("письмо")})
    (hit,) = ws.query("письмо")
    assert (hit.path, hit.lines[1]) == ("a.jsonl", 202)
    assert hit.snippet.endswith('{"text": "письмо"}')


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (r"H\u00E4user \ud83e\udd8a", "Häuser 🦊"),
        (r"C:\\u00e4 \\\u00e4", r"C:\\u00e4 \\ä"),
        (r"\u0022\u005c\u000a\u001b\ud83d\u12", r"\"\\\n\u001b\ud83d\u12"),
        (r"10\u00a0Euro", "10 Euro"),
    ],
)
def test_only_escapes_that_are_safe_to_show_are_replaced(written, read):
    assert unescaped(written) == read


def test_lock_files_trash_and_conflict_copies_are_left_out(ws, root):
    copy = "plan.sync-conflict-20250926-224656-C5H6PTH.md"
    left = ["~$plan.docx", "a/~$B.XLSX", "~$c.pptx", ".trash/a.md", "v/.obsidian/app.json", copy]
    kept = ["plan.md", "routes/~$id.tsx"]
    write(root, {name: f"walrus {n}" for n, name in enumerate(left + kept)})
    assert sorted(paths(ws.query("walrus"))) == kept
    assert skipped(ws) == {"a sync tool's conflict copy": [copy]}
