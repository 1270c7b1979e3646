"""Reading Excel and OpenDocument workbooks as text cells."""

import io
import zipfile
from datetime import datetime, timedelta

from voxskim.errors import UsageError

MAX_UNPACKED_WORKBOOK_BYTES = 512 << 20

_SIGNATURES = (b"PK\3\4", b"\xd0\xcf\x11\xe0")


def is_workbook(content: bytes) -> bool:
    return content.startswith(_SIGNATURES)


def read_sheets(content: bytes, name: str) -> dict[str, list[list[str]]]:
    """Return the rows of each visible sheet, from the first row on, by sheet name."""
    import python_calamine as calamine

    try:
        if content.startswith(b"PK"):
            _check_unpacked_size(content, name)
        workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        return {
            sheet.name: [
                list(map(_format_cell, row))
                for row in workbook.get_sheet_by_name(
                    sheet.name, load_merged_cells=False
                ).to_python(skip_empty_area=False)
            ]
            for sheet in workbook.sheets_metadata
            if sheet.visible == calamine.SheetVisibleEnum.Visible
            and sheet.typ == calamine.SheetTypeEnum.WorkSheet
        }
    except (calamine.CalamineError, zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise UsageError(
            f"{name} is not a readable workbook ({error})."
            " Save it as .xlsx without a password, or as CSV UTF-8."
        ) from None


def _check_unpacked_size(content: bytes, name: str) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        unpacked_bytes = sum(info.file_size for info in archive.infolist())
    if unpacked_bytes > MAX_UNPACKED_WORKBOOK_BYTES:
        raise UsageError(
            f"{name} unpacks to {unpacked_bytes >> 20:,} MiB,"
            f" and the limit is {MAX_UNPACKED_WORKBOOK_BYTES >> 20} MiB. Split it."
        )


def _format_cell(value: object) -> str:
    match value:
        case str():
            return value
        case float() if value.is_integer() and abs(value) < 1e15:  # a longer number is rounded
            return str(int(value))
        case datetime():  # a day fraction is inexact: 09:50:07 may be stored as 09:50:06.999
            return (value + timedelta(seconds=0.5)).isoformat(" ", "seconds")
    return str(value)
