"""The result of a list RPC, readable as items or as pages."""

import copy
from collections.abc import Callable, Iterable, Iterator

from voxskim.client import PageRequest, PageResponse, paged, pages


class Pager[Page: PageResponse, Item]:
    """A lazy list. Each iteration sends new requests, and construction sends none."""

    def __init__[Request: PageRequest](
        self,
        rpc: Callable[[Request], Page],
        request: Request,
        get_items: Callable[[Page], Iterable[Item]],
    ) -> None:
        self._rpc: Callable[..., Page] = rpc
        self._request: PageRequest = request
        self._get_items = get_items

    def __iter__(self) -> Iterator[Item]:
        return self.iter_items()

    def iter_items(self, limit: int | None = None) -> Iterator[Item]:
        """Yield the first `limit` items, or all of them if `limit` is None."""
        return paged(self._rpc, self._request, self._get_items, limit)

    def iter_pages(self, page_size: int = 0) -> Iterator[Page]:
        """Yield every page. A `page_size` of 0 requests the largest pages."""
        return pages(self._rpc, self._build_request(page_size, ""))

    def get_page(self, page_size: int = 0, page_token: str = "") -> Page:
        """Fetch one page. A `page_size` of 0 requests the server's default."""
        return self._rpc(self._build_request(page_size, page_token))

    def _build_request(self, page_size: int, page_token: str) -> PageRequest:
        request = copy.deepcopy(self._request)
        request.page_size, request.page_token = page_size, page_token
        return request
