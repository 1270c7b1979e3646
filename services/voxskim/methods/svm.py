"""A support vector machine, which Tashev et al. name without detail."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxskim.methods.classifier import BackgroundFrames
from voxskim.methods.gmm_ubm import SupervectorClassifier
from voxskim.speech.arrays import Arrays, Floats

_IMPOSTOR_COUNT = 80
_FRAMES_PER_EXAMPLE = 500


@dataclass(frozen=True, kw_only=True)
class SvmClassifier(SupervectorClassifier):
    """A linear SVM that parts a speaker's GMM supervectors from background speakers'."""

    component_count = 32
    nuisance_direction_count = 30

    def fit_background(self, background: BackgroundFrames) -> Arrays:
        parameters = super().fit_background(background)
        classifier = SvmClassifier(shared_parameters=parameters)
        impostors = [
            classifier.compute_supervector(recordings[0])
            for recordings in background[-_IMPOSTOR_COUNT:]
        ]
        return {**parameters, "impostors": np.array(impostors)}

    def train(self, voices: Sequence[Floats]) -> Arrays:
        from sklearn.svm import SVC

        frames = np.vstack(voices)
        chunks = [frames, *np.array_split(frames, max(len(frames) // _FRAMES_PER_EXAMPLE, 1))]
        targets = [self.compute_supervector(chunk) for chunk in chunks]
        examples = np.vstack([*targets, self.shared_parameters["impostors"]])
        target_mask = np.arange(len(examples)) < len(targets)
        svm = SVC(kernel="linear", class_weight="balanced").fit(examples, target_mask)
        return {"normal": svm.coef_[0].astype(np.float32), "bias": svm.intercept_}

    def compare(self, frames: Floats, models: Arrays) -> Floats:
        margins: Floats = models["normal"] @ self.compute_supervector(frames) + models["bias"][:, 0]
        return margins
