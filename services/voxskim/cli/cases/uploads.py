"""Concurrent uploads, where an error in one file does not stop the others."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched

from voxskim.cli.output import open_progress_display
from voxskim.client.delivery_uploads import try_upload

_BATCH_SIZE = 250
_STREAM_COUNT = 4  # overlaps disk and network latency
_MAX_SEQUENTIAL_COUNT = 50  # this many files are sent one by one, so their ids follow their order


def upload_concurrently[Item, Response](
    items: Sequence[Item],
    upload: Callable[[Item], Response],
    find_existing: Callable[[Sequence[Item]], Mapping[Item, Response]] = lambda batch: {},
    quiet: bool = False,
) -> Iterator[tuple[Item, Response | str]]:
    """Yield each item with its response, or with the error message if it was rejected.

    `find_existing` returns the responses for those items of a batch that need no upload.
    """

    def upload_item(item: Item) -> Response | str:
        return existing.get(item) or try_upload(lambda: upload(item))

    pool = ThreadPoolExecutor(1 if len(items) <= _MAX_SEQUENTIAL_COUNT else _STREAM_COUNT)
    try:
        with open_progress_display(quiet) as show_progress:
            done_count = 0
            show_progress("Sending", done_count, len(items))
            for batch in batched(items, _BATCH_SIZE, strict=False):
                existing = find_existing(batch)
                for item, response in zip(batch, pool.map(upload_item, batch), strict=True):
                    done_count += 1
                    show_progress("Sending", done_count, len(items))
                    yield item, response
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
