"""Every machine that the dashboard shows: those on this host, and those on the broker."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from edgeasd.state.history import epoch_s
from edgeasd.web.machine.local import LocalMachine, find_machines
from edgeasd.web.plant.machines import RemoteMachine
from edgeasd.web.plant.subscriber import PlantSubscriber
from edgeasd.web.sighting import URGENCY, Sighting

SAME_START_S = 5.0


class Roster:
    def __init__(self, roots: Sequence[Path], subscriber: PlantSubscriber | None = None) -> None:
        """`roots` are state folders, or folders of them; with none, the usual places."""
        self.roots = [root.absolute() for root in roots]
        self.subscriber = subscriber
        self.plant = subscriber.plant if subscriber else None

    def survey(self) -> list[tuple[Sighting, LocalMachine | RemoteMachine]]:
        """Worst first. A machine on this host that also publishes to the broker is listed once."""
        machines = list(find_machines(self.roots).values())
        # Side by side, so that daemons that do not answer cost one wait between them.
        with ThreadPoolExecutor(16) as pool:
            sightings = list(pool.map(LocalMachine.sight, machines))
        found: list[tuple[Sighting, LocalMachine | RemoteMachine]] = [*zip(sightings, machines, strict=True)]
        if self.plant:
            here = {seen.name: seen for seen in sightings}
            for name, machine in self.plant.machines().items():
                seen = self.plant.sight(name, machine)
                if name not in here or _is_another(seen, here[name]):
                    found.append((seen, machine))
        return sorted(found, key=lambda each: _rank(each[0]))


def _rank(seen: Sighting) -> tuple[int, bool, str]:
    """Among equals, those with an alert that nobody has acknowledged come first."""
    return URGENCY[seen.headline.tone], all(a.acknowledged for a in seen.alerts), seen.name.casefold()


def _is_another(remote: Sighting, local: Sighting) -> bool:
    """Whether a daemon elsewhere reports under this name, as after a move to a new Pi."""
    if not remote.health or not local.health:
        return bool(remote.health)
    first_s, second_s = (epoch_s(health.time) - health.uptime_s for health in (remote.health, local.health))
    return abs(first_s - second_s) > SAME_START_S
