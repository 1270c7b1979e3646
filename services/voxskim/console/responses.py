"""Responses to form submissions and downloads."""

from collections.abc import Iterable
from itertools import chain
from urllib.parse import quote

from starlette.responses import JSONResponse, Response, StreamingResponse

from voxskim import v1


def build_action_response(
    message: str, change: v1.Change | None = None, redirect_resource: str = ""
) -> Response:
    """Return the JSON that `submitAction` in page.js reads.

    The page shows `message`, with the warnings of `change` and an undo button for it. It then
    navigates to the page of `redirect_resource`, or updates in place if that is empty.
    """
    message = " ".join([message, *(change.warnings if change else ())])
    undo_url = change and f"/{change.name}/undo"
    redirect_url = redirect_resource and f"/{redirect_resource}"
    return JSONResponse({"message": message, "undo_url": undo_url, "redirect_url": redirect_url})


def build_download_response(chunks: Iterable[v1.Chunk], file_name: str) -> Response:
    contents = (chunk.content for chunk in chunks)
    first_content = next(contents, b"")  # raise any RPC error before the status line is sent
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(file_name, safe='')}"}
    body = chain([first_content], contents)
    return StreamingResponse(body, 200, headers, "application/octet-stream")
