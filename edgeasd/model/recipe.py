"""A recipe names the features, transforms, detectors and fusion of a system."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, SerializeAsAny, model_validator

import edgeasd
from edgeasd.detectors.base import Detector, Transform
from edgeasd.errors import EdgeasdError
from edgeasd.features.base import Feature
from edgeasd.model.fusion import Fusion
from edgeasd.spec import Spec, suggest
from edgeasd.yamlfile import read_yaml, validate

RECIPES = Path(edgeasd.__file__).parent / "recipes"

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]


class Recipe(Spec):
    name: str
    description: str = ""
    window_s: float = Field(10.0, ge=1, le=60)
    baseline_mb: float = Field(64.0, gt=0, le=16_384)
    """The most memory that the features of the training sound may take."""
    features: dict[Name, SerializeAsAny[Feature]]
    transforms: dict[Name, SerializeAsAny[Transform]] = Field(default_factory=dict)
    detectors: dict[Name, SerializeAsAny[Detector]] = Field(min_length=1)
    fusion: Fusion = Field(default_factory=Fusion)

    @model_validator(mode="after")
    def _inputs_fit(self) -> Self:
        shapes = {name: feature.gives for name, feature in self.features.items()}
        for name, stage in [*self.transforms.items(), *self.detectors.items()]:
            if stage.input not in shapes:
                raise ValueError(
                    f"'{name}' has the unknown input '{stage.input}'; {suggest(stage.input, shapes)}"
                )
            if shapes[stage.input] != stage.takes:
                raise ValueError(
                    f"'{name}' takes {stage.takes}, but '{stage.input}' gives {shapes[stage.input]}"
                )
            if isinstance(stage, Transform):
                if name in shapes or name in self.detectors:
                    raise ValueError(f"the name '{name}' is used twice")
                shapes[name] = stage.gives
        return self

    def specs(self) -> list[Feature]:
        """Every feature that a model of this recipe needs of a window, each once, in a fixed order."""
        return list(dict.fromkeys(self.features.values()))


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


def load_recipe(name_or_file: str | Path = "default", window_s: float | None = None) -> Recipe:
    """A shipped recipe by name, or one from a file, optionally with another window length."""
    name = str(name_or_file)
    path = RECIPES / f"{name}.yaml" if name in recipe_names() else Path(name)
    if not path.suffix and not path.is_file():
        raise EdgeasdError(f"no recipe is called '{name}'; {suggest(name, recipe_names())}")
    data = {"name": path.stem} | read_yaml(path)
    if window_s is not None:
        data["window_s"] = window_s
    return validate(Recipe, data, name)
