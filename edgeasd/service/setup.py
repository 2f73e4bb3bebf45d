"""The installer's work on configs: writing a new one from the commented template, and reading one.

python -m edgeasd.service.setup STATE_ROOT write CONFIG TEMPLATE MQTT DEVICE
python -m edgeasd.service.setup STATE_ROOT topic CONFIG
"""

import json
import re
import sys
from pathlib import Path

from edgeasd.errors import EdgeasdError
from edgeasd.outputs.mqtt.topics import Topics
from edgeasd.service.config import load_config
from edgeasd.service.instance import Instance
from edgeasd.state.folder import SYSTEM_ROOT, StateFolder


def write_config(path: Path, state: StateFolder, template: Path, mqtt: str, device: str) -> None:
    """Sets what the template has a line for. A machine that has run here before keeps its name."""
    load_config(name=state.name(), mqtt=mqtt or None, device=device or None)
    text = template.read_text()
    settings = {
        "name": state.name(),
        "state_dir": str(SYSTEM_ROOT / path.stem),
        "url": mqtt,
        "device": device,
    }
    for key, value in settings.items():
        if value and (line := re.search(rf"# {key}: .*", text)):
            text = text.replace(line[0], f"{key}: {json.dumps(value, ensure_ascii=False)}", 1)
    with path.open("x") as file:
        file.write(text)


def alert_topic(path: Path, state: StateFolder) -> str:
    config = load_config(path, state_dir=state.path)
    return Topics(config.mqtt.prefix, Instance.of(config).name).of("alert")


def main(state_root: str, action: str, config: str, *more: str) -> None:
    state = StateFolder(Path(state_root, Path(config).stem))
    try:
        if action == "write":
            write_config(Path(config), state, Path(more[0]), *more[1:])
        else:
            print(alert_topic(Path(config), state))
    except EdgeasdError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
