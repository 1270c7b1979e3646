"""Start or stop the local stack: `make up` and `make down`."""

import argparse
import shlex

from tools.stack.install import CACHE_DIRECTORY
from tools.stack.layout import StackLayout
from tools.stack.stack import LocalStack

_RUNNING_STACK_LINK = CACHE_DIRECTORY / "running"  # a symlink to the running stack's directory


def start_stack(base_port: int, secure: bool) -> None:
    if _RUNNING_STACK_LINK.exists():
        raise SystemExit("The stack is up already. `make down` stops it.")
    stack = LocalStack.create(base_port, secure)
    _RUNNING_STACK_LINK.unlink(missing_ok=True)
    _RUNNING_STACK_LINK.symlink_to(stack.layout.directory)
    try:
        stack.start_all()
    except (RuntimeError, TimeoutError) as error:
        raise SystemExit(f"{error}\n`make down` stops what has started.") from None
    token = stack.issue_token("admin", lifetime_hours=30 * 24)
    environment = stack.environment | {"VOXSKIM_TOKEN": token}
    exports = (f"export {name}={shlex.quote(value)}\n" for name, value in environment.items())
    stack.layout.write_private_file("env", "".join(exports))
    print(f"The stack is up, with its logs in {_RUNNING_STACK_LINK}. To use it:")
    print(f"\n  . {_RUNNING_STACK_LINK}/env")


def stop_stack() -> None:
    if _RUNNING_STACK_LINK.exists():
        LocalStack(StackLayout.load(_RUNNING_STACK_LINK)).tear_down()
    _RUNNING_STACK_LINK.unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["up", "down"])
    parser.add_argument("--port", type=int, default=7400, help="the first of 100 ports")
    parser.add_argument("--secure", action="store_true", help="with TLS, and SASL for Kafka")
    arguments = parser.parse_args()
    if arguments.action == "up":
        start_stack(arguments.port, arguments.secure)
    else:
        stop_stack()


if __name__ == "__main__":
    main()
