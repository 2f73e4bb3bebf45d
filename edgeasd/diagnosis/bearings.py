"""Rolling bearings: their geometry, and the rates at which their parts strike."""

import math
import re
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from edgeasd.events.explanation import Part
from edgeasd.spec import Spec

# Elements, element diameter, pitch diameter, contact angle. docs/bearings.md gives the sources.
# Where a maker publishes only the rates, the diameters are the ratio that those rates imply.
DESIGNATIONS: dict[str, tuple[int, float, float, float]] = {
    "6203": (8, 0.2656, 1.122, 0),
    "6204": (8, 0.237, 1, 0),
    "6205": (9, 0.3126, 1.537, 0),
    "6206": (9, 0.2071, 1, 0),
    "6305": (7, 0.269, 1, 0),
    "6306": (8, 0.233, 1, 0),
    "UER204": (8, 7.92, 34.55, 0),
    "ZA2115": (16, 0.331, 2.815, 15.17),
}
GEOMETRY = "ELEMENTS,ELEMENT_DIAMETER,PITCH_DIAMETER[,CONTACT_ANGLE]"


@dataclass(frozen=True)
class Bearing:
    """Its inner ring turns with the shaft. The diameters are in any one unit."""

    name: str
    elements: int
    element_diameter: float
    pitch_diameter: float
    angle_degrees: float = 0.0

    @property
    def orders(self) -> dict[Part, float]:
        """How often damage on each part is struck in one turn of the shaft. A ball strikes both races."""
        share = self.element_diameter / self.pitch_diameter
        ratio = share * math.cos(math.radians(self.angle_degrees))
        return {
            "outer-race": self.elements * (1 - ratio) / 2,
            "inner-race": self.elements * (1 + ratio) / 2,
            "ball": (1 - ratio**2) / share,
            "cage": (1 - ratio) / 2,
        }


def parse_bearing(text: str, place: str = "") -> Bearing:
    """From a designation or a geometry. Raises ValueError with a message for the user."""
    name = f"{text.strip()} ({place})" if place else text.strip()
    if "," not in text:
        # A maker's name in front, and the seals and clearance behind, do not change the geometry.
        label = text.upper().replace("ZA-", "ZA")
        for designation, geometry in DESIGNATIONS.items():
            if re.search(rf"(?<!\d){designation}(?!\d)", label):
                return Bearing(name, *geometry)
        raise ValueError(
            f"the bearing '{text}' is not in the table ({', '.join(DESIGNATIONS)}); "
            f"give its geometry as {GEOMETRY}"
        )
    try:
        elements, element, pitch, *angle = map(float, text.split(","))
    except ValueError:
        raise ValueError(f"the bearing '{text}' is not of the form {GEOMETRY}") from None
    if len(angle) > 1 or not elements.is_integer() or not 3 <= elements <= 200:
        raise ValueError(f"the bearing '{text}' is not of the form {GEOMETRY}, with 3 to 200 elements")
    if not 0 <= sum(angle) <= 90:
        raise ValueError(f"the bearing '{text}' needs a contact angle from 0 to 90 degrees")
    if not pitch / 200 < element <= pitch * math.sin(math.pi / elements) * 1.01:
        raise ValueError(
            f"the bearing '{text}' cannot exist: {elements:g} elements of {element:g} do not suit a pitch "
            f"diameter of {pitch:g}; give both in one unit, and the elements of one row"
        )
    return Bearing(name, int(elements), element, pitch, *angle)


def _from_yaml(value: Any) -> Any:
    """One bearing, a list of them, or a mapping from each one's place on the machine."""

    def text(item: Any) -> str:
        return ",".join(map(str, item)) if isinstance(item, list) else str(item)

    if isinstance(value, tuple) or value is None:
        return value or ()
    if isinstance(value, dict):
        return [parse_bearing(text(item), str(place)) for place, item in value.items()]
    # YAML reads [9,7.94,39.04] as three numbers, and no designation is as small as a count of elements.
    several = isinstance(value, list) and not (value and isinstance(value[0], int) and value[0] <= 200)
    return [parse_bearing(text(item)) for item in (value if several else [value])]


MIN_RPM, MAX_RPM = 30, 100_000
Rpm = Annotated[float, Field(ge=MIN_RPM, le=MAX_RPM)]
Bearings = Annotated[tuple[Bearing, ...], BeforeValidator(_from_yaml), Field(max_length=8)]


class Shaft(Spec):
    """What `config.yaml` says about the machine's shaft."""

    rpm: Rpm | None = None
    bearings: Bearings = ()
