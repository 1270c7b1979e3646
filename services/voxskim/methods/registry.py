"""The registry of methods, and the parser of a method spec, `NAME[:OPTION,...]`."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from voxskim.errors import UsageError
from voxskim.methods.embedding import EmbeddingMethod
from voxskim.methods.fusion import FusionMethod
from voxskim.methods.options import format_non_default_options, parse_options
from voxskim.speech.arrays import Arrays, select_by_prefix
from voxskim.speech.method import Method
from voxskim.speech.scoring.backend import Backend

if TYPE_CHECKING:
    from voxskim.methods.classifier import Classifier

DEFAULT_METHOD = EMBEDDING_METHOD = "embedding"
FUSION_METHOD = "fusion"
DEFAULT_FUSION_MEMBERS = "embedding+gmm-ubm"

# Method name to module.Class in this package. A module is imported only when its method is used.
CLASSIFIERS = {
    "gmm": "gmm.GmmClassifier",
    "phonetic-narrow": "phonetic.NarrowPhoneticClassifier",
    "phonetic-broad": "phonetic.BroadPhoneticClassifier",
    "vq": "vq.VqClassifier",
    "gmm-ubm": "gmm_ubm.GmmUbmClassifier",
    "pdm": "pdm.PdmClassifier",
    "ar-vector": "ar_vector.ArVectorClassifier",
    "sphericity": "sphericity.SphericityClassifier",
    "pdm-mlp": "pdm_mlp.PdmMlpClassifier",
    "multi-method": "multi_method.MultiMethodClassifier",
    "knn": "knn.KnnClassifier",
    "svm": "svm.SvmClassifier",
    "dtw": "dtw.DtwClassifier",
    "hmm": "hmm.HmmClassifier",
}
METHOD_NAMES = (EMBEDDING_METHOD, *CLASSIFIERS, FUSION_METHOD)


@dataclass(frozen=True)
class MethodConfig:
    """One method with its options. `classifier` is None for `embedding`."""

    name: str
    classifier: Classifier | None = None

    def format_spec(self, only_fitted: bool = False) -> str:
        """If `only_fitted`, omit the options that need no parameter file of their own."""
        if self.classifier is None:
            return self.name
        options = format_non_default_options(self.classifier, only_fitted)
        return f"{self.name}:{options}" if options else self.name


def load_classifier_class(name: str) -> type[Classifier]:
    module_name, _, class_name = CLASSIFIERS[name].partition(".")
    module = import_module(f"{__package__}.{module_name}")
    classifier_class: type[Classifier] = getattr(module, class_name)
    return classifier_class


def parse_method_spec(spec: str) -> list[MethodConfig]:
    """Return the one method that `spec` names, or the sorted members of its fusion."""
    name, _, member_specs = (part.strip() for part in spec.partition(":"))
    if name != FUSION_METHOD:
        if "+" in spec:
            raise UsageError(f"To fuse methods, write {FUSION_METHOD}:{spec}.")
        return [_parse_member_spec(spec)]
    members = [
        _parse_member_spec(member_spec)
        for member_spec in (member_specs or DEFAULT_FUSION_MEMBERS).split("+")
    ]
    if len(members) < 2 or len(set(members)) < len(members):
        raise UsageError(
            f"A fusion takes two or more different methods, not {member_specs!r}."
            f" For example: {FUSION_METHOD}:{DEFAULT_FUSION_MEMBERS}."
        )
    return sorted(members, key=MethodConfig.format_spec)


def normalize_method_spec(spec: str) -> str:
    """Validate `spec`, and return its canonical form."""
    specs = [config.format_spec() for config in parse_method_spec(spec)]
    return f"{FUSION_METHOD}:{'+'.join(specs)}" if len(specs) > 1 else specs[0]


def build_method(spec: str, parameters: Arrays, backend: Backend) -> Method:
    """`parameters` include the result of `loading.load_method_parameters` for `spec`."""
    method_parameters = select_by_prefix("method", parameters)
    members = [
        _build_member(config, method_parameters, backend) for config in parse_method_spec(spec)
    ]
    if len(members) == 1:
        return members[0]
    fusion_parameters = _require_parameters(normalize_method_spec(spec), method_parameters)
    return FusionMethod(members, fusion_parameters["weights"])


def _parse_member_spec(spec: str) -> MethodConfig:
    name, _, options = (part.strip() for part in spec.partition(":"))
    if name in CLASSIFIERS:
        return MethodConfig(name, parse_options(load_classifier_class(name), options, name))
    if name == FUSION_METHOD:
        raise UsageError(f"A fusion cannot hold another fusion: {spec!r}.")
    if name != EMBEDDING_METHOD:
        raise UsageError(f"There is no method {name!r}. The methods: {', '.join(METHOD_NAMES)}.")
    if options:
        raise UsageError(f"The method {name} has no options, but was given {options!r}.")
    return MethodConfig(name)


def _build_member(config: MethodConfig, parameters: Arrays, backend: Backend) -> Method:
    if config.classifier is None:
        return EmbeddingMethod(backend)
    from voxskim.methods.calibrated import CalibratedMethod

    spec = config.format_spec()
    return CalibratedMethod(spec, config.classifier, _require_parameters(spec, parameters))


def _require_parameters(spec: str, parameters: Arrays) -> Arrays:
    if selected := select_by_prefix(spec, parameters):
        return selected
    raise UsageError(f"The fitted parameters are not those of the method {spec}.")
