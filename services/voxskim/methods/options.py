"""A method's options: dataclass fields that a string such as `components=16,no-cms` sets."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

from voxskim.errors import UsageError


@dataclass(frozen=True)
class MethodOption:
    default: Any
    choices: tuple[Any, ...]
    help: str
    requires_fitting: bool  # whether each choice has a parameter file of its own
    custom_parser: Callable[[str], Any] | None  # for values not in `choices`; None means invalid

    def format_value(self, name: str, value: Any) -> str:
        if isinstance(value, bool):
            return name if value else f"no-{name}"
        return f"{name}={value}"

    def format_usage(self, name: str) -> str:
        if isinstance(self.default, bool):
            return f"{name}|no-{name}"
        return f"{name}={'|'.join(map(str, self.choices))}{'|...' if self.custom_parser else ''}"


def declare_option[T](
    default: T,
    help: str,
    choices: tuple[Any, ...] = (False, True),
    requires_fitting: bool = True,
    custom_parser: Callable[[str], T | None] | None = None,
) -> T:
    """Declare a dataclass field as an option."""
    metadata = {"option": MethodOption(default, choices, help, requires_fitting, custom_parser)}
    return dataclasses.field(default=default, metadata=metadata)


def get_options(class_or_instance: Any) -> Mapping[str, MethodOption]:
    """Return the options of a dataclass, keyed by their names in a method spec."""
    return {
        field.name.replace("_", "-"): field.metadata["option"]
        for field in dataclasses.fields(class_or_instance)
        if "option" in field.metadata
    }


def parse_options[T](options_class: type[T], text: str, method_name: str) -> T:
    """Return an `options_class` with the options in `text`. `method_name` is for error messages."""
    options = get_options(options_class)
    choices_by_token = {
        option.format_value(name, choice): (name, choice)
        for name, option in options.items()
        for choice in option.choices
    }
    values: dict[str, Any] = {}
    for token in filter(None, "".join(text.split()).split(",")):
        name, _, value_text = token.partition("=")
        parser = options[name].custom_parser if name in options else None
        name, value = choices_by_token.get(token, (name, parser(value_text) if parser else None))
        if value is None:
            usage = ", ".join(option.format_usage(key) for key, option in options.items()) or "none"
            raise UsageError(
                f"The method {method_name} has no option {token!r}. Its options: {usage}."
            )
        if values.setdefault(_get_field_name(name), value) != value:
            raise UsageError(f"The option {name} of {method_name} is given twice in {text!r}.")
    return options_class(**values)


def format_non_default_options(instance: Any, only_fitted: bool = False) -> str:
    """Return the options that differ from their defaults, in the syntax of `parse_options`."""
    return ",".join(
        option.format_value(name, value)
        for name, option in get_options(instance).items()
        if (value := getattr(instance, _get_field_name(name))) != option.default
        and (option.requires_fitting or not only_fitted)
    )


def iter_option_variants[T](options_class: type[T], only_fitted: bool = True) -> Iterator[T]:
    """Yield an `options_class` for each combination of choices.

    If `only_fitted`, vary only the options with `requires_fitting`.
    """
    choices_by_field = {
        _get_field_name(name): option.choices
        for name, option in get_options(options_class).items()
        if option.requires_fitting or not only_fitted
    }
    for values in product(*choices_by_field.values()):
        yield options_class(**dict(zip(choices_by_field, values, strict=True)))


def _get_field_name(option_name: str) -> str:
    return option_name.replace("-", "_")
