"""Reads an Excel file by sheet."""

import io
from collections.abc import Iterator

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
)

from anymo.search.sources.formats.kinds import (
    ENCRYPTED,
    Section,
    SkippedError,
    check_length,
    with_text,
)
from anymo.search.sources.formats.office_archive import check_archive


def read_sheets(data: bytes) -> list[Section]:
    """Return each sheet's values, with a line for each row. A formula gives its saved result."""
    check_archive(data)
    try:
        return with_text(_sheets(CalamineWorkbook.from_filelike(io.BytesIO(data))))
    except PasswordError:
        raise SkippedError(ENCRYPTED) from None
    except CalamineError as error:
        if "limit exceeded" in str(error):  # The empty cells between values count.
            raise SkippedError("has a sheet that spans over 100,000,000 cells") from None
        raise


def _sheets(workbook: CalamineWorkbook) -> Iterator[Section]:
    for index, sheet in enumerate(workbook.sheets_metadata):
        if sheet.typ == SheetTypeEnum.WorkSheet:
            cells = workbook.get_sheet_by_index(index, load_merged_cells=False)
            yield f"sheet {sheet.name}", "\n".join(_rows(cells))


def _rows(sheet: CalamineSheet) -> Iterator[str]:
    """A line's number is its row's. All have as many cells, so that redaction sees the columns."""
    if sheet.start is None:
        return
    used: set[int] = set()
    for row in sheet.iter_rows():
        used.update(column for column, value in enumerate(row) if value != "")
    columns = sorted(used)
    characters = 0
    for row in sheet.iter_rows():
        is_empty = row.count("") == len(row)
        line = "" if is_empty else "\t".join(_shown(row[column]) for column in columns)
        characters += len(line)
        check_length(characters)
        yield line


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"  # Excel's own precision: 0.1 + 0.2 is 0.3, and 42.0 is 42.
    return " ".join(str(value).split())
