"""The verbal scale of a likelihood ratio."""

import bisect
import math
from dataclasses import dataclass

# The scale has no level above "strong": calibration on a few hundred speakers cannot support
# likelihood ratios above about 1,000.
_RATIO_THRESHOLDS = (2, 10, 100, 1000)
_STRENGTH_NAMES = ("", "weak", "moderate", "moderately strong", "strong")


@dataclass(frozen=True)
class Evidence:
    """A natural-log likelihood ratio, with its verbal equivalents."""

    llr: float

    @property
    def strength_level(self) -> int:
        """From 0 for no evidence to 4 for strong evidence, for or against."""
        return bisect.bisect([math.log(ratio) for ratio in _RATIO_THRESHOLDS], abs(self.llr))

    @property
    def formatted_llr(self) -> str:
        return f"{self.llr:+z.1f}".replace("-", "\N{MINUS SIGN}")

    @property
    def strength_label(self) -> str:
        if not self.strength_level:
            return "no support either way"
        direction = "support" if self.llr > 0 else "evidence against"
        return f"{_STRENGTH_NAMES[self.strength_level]} {direction}"

    @property
    def explanation(self) -> str:
        if not self.strength_level:
            return "Such a score is about as likely for the same person as for different people."
        ratio = f"over {_RATIO_THRESHOLDS[-1]:,}"
        if self.strength_level < len(_RATIO_THRESHOLDS):
            ratio = f"about {float(f'{math.exp(abs(self.llr)):.1g}'):,.0f}"
        favored, disfavored = ("the same person", "different people")[:: 1 if self.llr > 0 else -1]
        return f"Such a score is {ratio} times as likely for {favored} as for {disfavored}."
