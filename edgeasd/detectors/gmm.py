"""The negative log-likelihood under a Gaussian mixture: of a window's vector, or of its frames."""

from typing import ClassVar, Literal

from pydantic import Field

from edgeasd.detectors.base import Examples, State
from edgeasd.detectors.graph import GraphDetector, build_graph
from edgeasd.detectors.mixture import LOG_DENSITIES, Mixture, background_model, fit_mixture, sample_rows
from edgeasd.features.base import Shape

WINDOWS_PER_COMPONENT = 50


def _state(mixture: Mixture, shape: str, outputs: str = "") -> State:
    text = f"""gmm (float[{shape}] x) => (float score{outputs}) {{
        rows = Flatten<axis=-1>(x)
        {LOG_DENSITIES}
        likelihoods = ReduceLogSumExp<keepdims=0>(log_densities, last_axis)
        by_time = Neg(likelihoods)
        score = ReduceMean<keepdims=0>(by_time)
    }}"""
    return State(graph=build_graph(text, mixture.constants() | {"last_axis": [-1]}))


class Gmm(GraphDetector):
    kind: Literal["gmm"] = "gmm"
    takes: ClassVar[Shape] = "vector"

    components: int = Field(8, ge=1, le=1024)
    """The most that are used: one for every 50 windows."""
    floor: float = Field(0.1, gt=0)
    """Added to each variance, as a share of the variance over all windows."""

    def fit(self, examples: Examples) -> State:
        components = min(self.components, len(examples) // WINDOWS_PER_COMPONENT)
        return _state(fit_mixture(sample_rows(examples.values), components, self.floor), "D")


class FrameGmm(GraphDetector):
    kind: Literal["frame-gmm"] = "frame-gmm"
    takes: ClassVar[Shape] = "frames"

    components: int = Field(32, ge=1, le=1024)

    def fit(self, examples: Examples) -> State:
        return _state(background_model(examples.values, self.components), "T, D", ", float[T] by_time")
