"""Frozen, validated settings, as recipes and the config file spell them."""

import difflib
import importlib
import pkgutil
from collections.abc import Iterable
from functools import cache
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ModelWrapValidatorHandler, model_validator


def suggest(word: object, known: Iterable[str]) -> str:
    """The end of a message about a name that does not exist."""
    names = sorted(known)
    close = difflib.get_close_matches(str(word).lower(), names, n=1)
    return f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(names)}"


class Spec(BaseModel):
    """Hashable settings in which a misspelt key is an error that suggests the right one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            for key in data:
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key '{key}'; {suggest(key, cls.model_fields)}")
        return data


class Family(Spec):
    """A spec whose `kind` picks the subclass, so that a new kind is one new file.

    The root of a family names its `package`; each member declares `kind: Literal["name"] = "name"`.
    A field that holds any member is typed `SerializeAsAny[Root]`.
    """

    package: ClassVar[str]
    kind: str

    @classmethod
    @cache
    def kinds(cls) -> dict[str, type[Self]]:
        """Every member at or below this class, by kind."""
        for module in pkgutil.iter_modules(importlib.import_module(cls.package).__path__):
            # A module whose name starts with an underscore may import a training-only library.
            if not module.name.startswith("_"):
                importlib.import_module(f"{cls.package}.{module.name}")
        classes = [cls]
        for parent in classes:
            classes.extend(parent.__subclasses__())
        return {
            c.model_fields["kind"].default: c for c in classes if not c.model_fields["kind"].is_required()
        }

    @model_validator(mode="wrap")
    @classmethod
    def _pick_kind(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(data, dict) or not cls.model_fields["kind"].is_required():
            return handler(data)
        kind = str(data.get("kind", ""))
        if kind not in cls.kinds():
            raise ValueError(f"unknown kind '{kind}'; {suggest(kind, cls.kinds())}")
        return cls.kinds()[kind].model_validate(data)
