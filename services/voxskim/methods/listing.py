"""The output of `voxskim methods`, as text and as JSON."""

import json
from collections.abc import Iterator, Mapping

from voxskim.methods import registry
from voxskim.methods.features.preprocessing import PreprocessingOptions
from voxskim.methods.options import MethodOption, get_options

_EXAMPLES = "gmm:components=16,no-cms  gmm-ubm:band-limit,vad=energy  fusion:embedding+gmm-ubm+vq"


def format_methods_json() -> str:
    methods = [
        {
            "name": name,
            "summary": summary,
            "default": name == registry.DEFAULT_METHOD,
            "options": {
                key: {"default": option.default, "choices": option.choices, "help": option.help}
                for key, option in options.items()
            },
        }
        for name, summary, options in _iter_methods()
    ]
    return json.dumps(methods, indent=2)


def format_methods_text() -> str:
    common_options = get_options(PreprocessingOptions)
    lines = []
    for name, summary, options in _iter_methods():
        lines.append(f"{name:17}{summary}")
        lines += _format_options(
            {key: option for key, option in options.items() if key not in common_options}
        )
    lines += ["", f"Options of all but {registry.EMBEDDING_METHOD}:"]
    lines += _format_options(common_options)
    return "\n".join([*lines, "", "Choose one with --method, for example:", f"  {_EXAMPLES}"])


def _iter_methods() -> Iterator[tuple[str, str, Mapping[str, MethodOption]]]:
    """Yield each method's name, summary and options."""
    summary = "The engine's voiceprint. The default, and the most accurate."
    yield registry.EMBEDDING_METHOD, summary, {}
    for name in registry.CLASSIFIERS:
        classifier_class = registry.load_classifier_class(name)
        summary = (classifier_class.__doc__ or "").partition("\n")[0]
        yield name, summary, get_options(classifier_class)
    yield registry.FUSION_METHOD, "Logistic regression over two or more methods, joined by +.", {}


def _format_options(options: Mapping[str, MethodOption]) -> Iterator[str]:
    for key, option in options.items():
        default = option.format_value(key, option.default)
        yield f"{'':19}{option.format_usage(key)}  (default: {default})"
        yield f"{'':23}{option.help}"
