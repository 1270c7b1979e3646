"""The table in which a module registers its RPC handlers. `servicers` searches the tables."""

from collections.abc import Callable
from typing import Any

from voxskim.catalog.auth.context import RpcContext

type RpcHandler = Callable[[RpcContext, Any], Any]


class RpcHandlers:
    def __init__(self) -> None:
        self.by_rpc_name: dict[str, RpcHandler] = {}

    def register[HandlerT: RpcHandler](self, rpc_name: str) -> Callable[[HandlerT], HandlerT]:
        """Return a decorator that registers the handler of `rpc_name`, such as "GetCase"."""

        def add_handler(handler: HandlerT) -> HandlerT:
            if rpc_name in self.by_rpc_name:
                raise ValueError(f"the RPC {rpc_name!r} has two handlers")
            self.by_rpc_name[rpc_name] = handler
            return handler

        return add_handler
