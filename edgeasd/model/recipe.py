"""A recipe names the features, transforms, detectors and fusion of a system."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializeAsAny, model_validator

import edgeasd
from edgeasd.detectors.base import Detector, Stage, Transform
from edgeasd.errors import EdgeasdError
from edgeasd.features.base import Feature
from edgeasd.features.common import COMMON_FEATURES
from edgeasd.model.fault_settings import Faults
from edgeasd.model.fusion import Fusion
from edgeasd.spec import Spec, suggest
from edgeasd.yamlfile import read_yaml, validate

RECIPES = Path(edgeasd.__file__).parent / "recipes"

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]
Scope = Literal["machine", "type", "all"]
SCOPES: tuple[Scope, ...] = ("machine", "type", "all")
SECTIONS = ("features", "transforms", "detectors", "pool")
"""What a recipe takes from those that it includes."""
MAX_INCLUDES = 32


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
    faults: Faults | None = None
    """How known faults are named. `train --fault` sets the defaults."""
    pool: dict[Name, Scope] = Field(default_factory=dict)
    """The stages that machines share when a model is trained on several. Each fits the others for itself."""

    @property
    def stages(self) -> dict[str, Stage]:
        """In the order in which they are fitted."""
        return {**self.transforms, **self.detectors}

    @property
    def min_windows(self) -> int:
        """The fewest that one fit can learn from."""
        return max(stage.min_examples for stage in self.stages.values())

    @property
    def widest_pool(self) -> Scope:
        return max(self.pool.values(), key=SCOPES.index, default="machine")

    def pooled(self, scope: Scope) -> Self:
        """With every stage shared within `scope`."""
        return self.model_copy(update={"pool": dict.fromkeys(self.stages, scope)})

    def _sources(self, detector: str) -> list[str]:
        """The transforms that lead to a detector, last first, and then their feature."""
        names = [self.detectors[detector].input]
        while names[-1] in self.transforms:
            names.append(self.transforms[names[-1]].input)
        return names

    def feature_of(self, detector: str) -> str:
        return self._sources(detector)[-1]

    def keeping(self, detectors: Iterable[str]) -> Self:
        """With only these detectors, and what they need."""
        kept = {name: self.detectors[name] for name in detectors}
        needed = {source for name in kept for source in self._sources(name)}
        features = {name: spec for name, spec in self.features.items() if name in needed}
        transforms = {name: stage for name, stage in self.transforms.items() if name in needed}
        pool = {name: scope for name, scope in self.pool.items() if name in kept or name in transforms}
        return self.model_copy(update=dict(zip(SECTIONS, (features, transforms, kept, pool), strict=True)))

    @model_validator(mode="after")
    def _pools_fit(self) -> Self:
        for name, scope in self.pool.items():
            if name not in self.stages:
                raise ValueError(f"pool: no stage is called '{name}'; {suggest(name, self.stages)}")
            source = self.stages[name].input
            if source in self.transforms and SCOPES.index(self.pool.get(source, "machine")) < SCOPES.index(
                scope
            ):
                raise ValueError(f"pool: '{name}' is shared by more machines than its input '{source}'")
        return self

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
            if stage.feature_kind not in ("", getattr(self.features.get(stage.input), "kind", "")):
                raise ValueError(f"the input of '{name}' must be a feature of kind '{stage.feature_kind}'")
            if isinstance(stage, Transform):
                if name in shapes or name in self.detectors:
                    raise ValueError(f"the name '{name}' is used twice")
                shapes[name] = stage.gives
        return self

    def judged_specs(self) -> list[Feature]:
        """The features that a window's verdict depends on, each once, in a fixed order."""
        return list(dict.fromkeys([*self.features.values(), *COMMON_FEATURES]))

    def specs(self) -> list[Feature]:
        """Every feature that a model of this recipe needs of a window, each once, in a fixed order."""
        for_faults = self.faults.specs() if self.faults else ()
        return list(dict.fromkeys([*self.judged_specs(), *for_faults]))


def check_trainable(recipe: Recipe) -> None:
    """Raise now if an extra is missing, rather than after all the sound has been heard."""
    for stage in recipe.stages.values():
        stage.check_trainable()


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


def load_recipe(name_or_file: str | Path = "default", window_s: float | None = None) -> Recipe:
    """A shipped recipe by name, or one from a file, optionally with another window length."""
    path = _find(str(name_or_file), Path())
    data = {"name": path.stem} | _resolved(path, [])
    if window_s is not None:
        data["window_s"] = window_s
    return validate(Recipe, data, name_or_file)


def _find(name: str, folder: Path) -> Path:
    path = RECIPES / f"{name}.yaml" if name in recipe_names() else folder / name
    if not path.suffix and not path.is_file():
        raise EdgeasdError(f"no recipe is called '{name}'; {suggest(name, recipe_names())}")
    return path


def _resolved(path: Path, read: list[Path]) -> dict[str, Any]:
    """A file's content with `include` worked in. Its own entries change the included ones, key by key."""
    read.append(path)
    if len(read) > MAX_INCLUDES:
        raise EdgeasdError(f"{read[0]}: includes itself, or more than {MAX_INCLUDES} recipes")
    data = read_yaml(path)
    names = data.pop("include", [])
    included: dict[str, dict[str, Any]] = {}
    for name in names if isinstance(names, list) else [names]:
        other = _resolved(_find(str(name), path.parent), read)
        validate(Recipe, {"name": str(name)} | other, name)
        for section in SECTIONS:
            for key, value in other.get(section, {}).items():
                if included.setdefault(section, {}).setdefault(key, value) != value:
                    raise EdgeasdError(f"{path}: two included recipes differ on '{key}' in their {section}")
    for section, entries in included.items():
        if isinstance(own := data.get(section, {}), dict):
            for key, value in own.items():
                old = entries.get(key)
                amends = isinstance(old, dict) and isinstance(value, dict) and "kind" not in value
                entries[key] = old | value if amends else value
            data[section] = entries
    return data
