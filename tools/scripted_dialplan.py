"""Runs the subroutine of deploy/asterisk/voxskim.conf with the part of Asterisk's rules it uses."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import BinaryIO

from tools.scripted_asterisk import Answer, ScriptedCall

DIALPLAN_PATH = Path(__file__).parents[1] / "deploy" / "asterisk" / "voxskim.conf"
TIMEOUT_FUNCTION = "TIMEOUT(absolute)"

_PRIORITY_PATTERN = re.compile(r"(?:exten => (\S+?),| same => )\w(?:\((\w+)\))?,(\w+)\((.*)\)")
_INNERMOST_PATTERN = re.compile(r"\$\{([^${}]*)\}|\$\[([^$\[\]]*)\]")
_OPERATORS: Mapping[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "=": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
}


class DialplanCall(ScriptedCall):
    """A call through `Gosub(voxskim,s,1(action,identity))`.

    The channel's timeout lasts `timeout_scale` times as long as the dialplan says.
    """

    def __init__(
        self,
        action: str,
        identity: str,
        utterances: Iterable[Answer],
        variables: Mapping[str, str],
        timeout_scale: float = 1,
    ) -> None:
        super().__init__("", action, identity, utterances, variables=variables)
        self._arguments, self._timeout_scale = f"{action},{identity}".split(","), timeout_scale

    def run_subroutine(self) -> None:
        context = DIALPLAN_PATH.read_text().partition("\n[voxskim]\n")[2].partition("\n[")[0]
        steps = _PRIORITY_PATTERN.findall(context)
        indices = {name: index for index, step in enumerate(steps) for name in step[:2]}
        self.variables |= {f"ARG{number}": text for number, text in enumerate(self._arguments, 1)}
        self.variables |= {"ARGC": str(len(self._arguments)), "EPOCH": "1800000000"}
        self.variables.setdefault(TIMEOUT_FUNCTION, "0")
        outer_values, index = {}, 0
        while (application := steps[index][2]) != "Return":
            data, index = self._substitute_variables(steps[index][3]), index + 1
            if application == "Set":
                name, _, value = data.partition("=")
                if name.startswith("LOCAL("):
                    name = name.removeprefix("LOCAL(").removesuffix(")")
                    outer_values[name] = self.variables.get(name, "")
                self.variables[name] = value
            elif application in ("Goto", "GotoIf"):
                condition, _, target = data.rpartition("?")
                index = index if condition == "0" else indices[target.removeprefix("s,")]
            elif not self._run_agi(data):
                index = indices["T"]
        self.variables |= outer_values

    def read_command(self, lines: BinaryIO) -> bytes:
        """AGI() outlasts the channel's timeout unless AGIEXITONHANGUP is set."""
        timeout_seconds = float(self.variables[TIMEOUT_FUNCTION])
        if timeout_seconds and self.variables.get("AGIEXITONHANGUP") == "yes":
            self.socket.settimeout(timeout_seconds * self._timeout_scale)
        return super().read_command(lines)

    def _run_agi(self, data: str) -> bool:
        """Return False if the channel's timeout expired."""
        url, identity = re.sub(r'["\\]', "", data).split(",")
        self.address, action = url.removeprefix("agi://").split("/")
        self.request = self.build_request(action, identity)
        try:
            self.run()
        except ConnectionRefusedError:
            pass
        except TimeoutError:
            return False
        return True

    def _substitute_variables(self, text: str) -> str:
        while match := _INNERMOST_PATTERN.search(text):
            value = (
                _evaluate_expression(match[2])
                if match[1] is None
                else self._read_variable(match[1])
            )
            text = text[: match.start()] + value + text[match.end() :]
        return text

    def _read_variable(self, name: str) -> str:
        function, _, data = name.removesuffix(")").partition("(")
        match function:
            case "LEN":
                return str(len(data))
            case "EXISTS":
                return str(int(bool(data)))
            case "FILTER":
                allowed, _, text = data.partition(",")
                return "".join(filter(allowed.encode().decode("unicode_escape").__contains__, text))
            case "IF":
                condition, if_true, if_false = re.split("[?:]", data)
                return if_false if condition == "0" else if_true
        return self.variables.get(name, "")


def _evaluate_expression(expression: str) -> str:
    first, *tokens = expression.split()
    value = float(first)
    for symbol, operand in zip(tokens[::2], tokens[1::2], strict=True):
        value = _OPERATORS[symbol](value, float(operand))
    return f"{value:.18g}"
