"""Small PDF, Office and notebook files, built from their formats' own parts."""

import io
import json
import zipfile
from xml.sax.saxutils import escape

SCHEMAS = "http://schemas.openxmlformats.org"
LINK = f"{SCHEMAS}/officeDocument/2006/relationships"
NAMESPACES = (
    f'xmlns:w="{SCHEMAS}/wordprocessingml/2006/main" xmlns:a="{SCHEMAS}/drawingml/2006/main" '
    f'xmlns:p="{SCHEMAS}/presentationml/2006/main" xmlns:r="{LINK}" '
    f'xmlns:mc="{SCHEMAS}/markup-compatibility/2006"'
)
SHEET = f'xmlns="{SCHEMAS}/spreadsheetml/2006/main" xmlns:r="{LINK}"'


def pdf(*pages, trailer=""):
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
    ]
    for page in pages:
        lines = " ".join(f"({line}) Tj T*" for line in page.splitlines())
        stream = f"BT /F1 10 Tf 12 TL 72 720 Td {lines} ET"
        objects.append(
            "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] "
            f"/Resources << /Font << /F1 3 0 R >> >> /Contents {len(objects) + 2} 0 R >>"
        )
        objects.append(f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream")
    text = "%PDF-1.4\n"
    table = f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    ending = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R {trailer} >>\n"
    return f"{text}{table}{ending}startxref\n{len(text)}\n%%EOF\n".encode("cp1252")


def archive(parts):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, content in parts.items():
            zipped.writestr(name, content)
    return data.getvalue()


def links(*kinds_and_targets):
    each = "".join(
        f'<Relationship Id="r{number}" Type="{LINK}/{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(kinds_and_targets)
    )
    return f'<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{each}</Relationships>'


def xml(tag, content):
    return f"<{tag} {NAMESPACES}>{content}</{tag}>"


def paragraph(text, before="", prefix="w"):
    run = f"<{prefix}:r><{prefix}:t>{escape(text)}</{prefix}:t></{prefix}:r>"
    return f"<{prefix}:p>{before}{run}</{prefix}:p>"


def table(*rows, prefix="w"):
    text = ""
    for row in rows:
        cells = [f"<{prefix}:tc>{paragraph(cell, prefix=prefix)}</{prefix}:tc>" for cell in row]
        text += f"<{prefix}:tr>{''.join(cells)}</{prefix}:tr>"
    return f"<{prefix}:tbl>{text}</{prefix}:tbl>"


def word(body, stated_pages=1, **linked):
    return archive(
        {
            "_rels/.rels": links(
                ("officeDocument", "word/document.xml"), ("extended-properties", "app.xml")
            ),
            "app.xml": f"<Properties><Pages>{stated_pages}</Pages></Properties>",
            "word/document.xml": xml("w:document", f"<w:body>{body}</w:body>"),
            "word/_rels/document.xml.rels": links(*[(kind, f"{kind}.xml") for kind in linked]),
            **{f"word/{kind}.xml": xml(f"w:{kind}", content) for kind, content in linked.items()},
        }
    )


def shape(text):
    return f"<p:sp><p:txBody>{paragraph(text, prefix='a')}</p:txBody></p:sp>"


def slides(*contents_and_notes):
    """The parts are named in the opposite order, as after slides were moved."""
    names = [f"slide{number}.xml" for number in range(len(contents_and_notes), 0, -1)]
    ids = "".join(f'<p:sldId id="{256 + n}" r:id="r{n}"/>' for n in range(len(names)))
    parts = {
        "_rels/.rels": links(("officeDocument", "/ppt/presentation.xml")),
        "ppt/presentation.xml": xml("p:presentation", f"<p:sldIdLst>{ids}</p:sldIdLst>"),
        "ppt/_rels/presentation.xml.rels": links(*[("slide", f"slides/{n}") for n in names]),
    }
    for name, (content, notes) in zip(names, contents_and_notes, strict=True):
        parts[f"ppt/slides/{name}"] = xml("p:sld", content)
        parts[f"ppt/slides/_rels/{name}.rels"] = links(("notesSlide", f"../notesSlides/{name}"))
        parts[f"ppt/notesSlides/{name}"] = xml("p:notes", shape(notes))
    return archive(parts)


def cell(place, value):
    """A tuple holds a date's serial number."""
    if isinstance(value, str):
        return f'<c r="{place}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
    if isinstance(value, tuple):
        return f'<c r="{place}" s="1"><v>{value[0]}</v></c>'
    return f'<c r="{place}"><f>1+1</f><v>{value}</v></c>'


def workbook(sheets, columns="ABCDEF"):
    """Each sheet's name has its rows, by their numbers."""
    listed = "".join(
        f'<sheet name="{name}" sheetId="{n + 1}" r:id="r{n}"/>' for n, name in enumerate(sheets)
    )
    targets = [f"worksheets/sheet{n}.xml" for n in range(len(sheets))]
    formats = '<cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs>'
    parts = {
        "_rels/.rels": links(("officeDocument", "xl/workbook.xml")),
        "xl/workbook.xml": f"<workbook {SHEET}><sheets>{listed}</sheets></workbook>",
        "xl/_rels/workbook.xml.rels": links(*[("worksheet", target) for target in targets]),
        "xl/styles.xml": f"<styleSheet {SHEET}>{formats}</styleSheet>",
    }
    for target, rows in zip(targets, sheets.values(), strict=True):
        data = ""
        for number, row in rows.items():
            cells = [
                cell(f"{column}{number}", value)
                for column, value in zip(columns, row, strict=False)
            ]
            data += f'<row r="{number}">{"".join(cells)}</row>'
        parts[f"xl/{target}"] = f"<worksheet {SHEET}><sheetData>{data}</sheetData></worksheet>"
    return archive(parts)


def notebook(*cells):
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4}, indent=1)
