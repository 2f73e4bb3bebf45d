"""`edgeasd devices`."""

from edgeasd.cli.common import Json, say


def devices(as_json: Json = False) -> None:
    """List the microphones, and the names that are safe to give."""
    import json
    from dataclasses import asdict

    from edgeasd.audio.live.microphone import list_devices
    from edgeasd.outputs.terminal import printable

    found = sorted(list_devices(), key=lambda device: not device.hardware)
    if as_json:
        print(json.dumps([asdict(device) | {"hardware": device.hardware} for device in found]))
        return
    for device in found:
        kind = f"{device.name}, a sound card" if device.hardware else "virtual"
        print(
            printable(f"{device.identity}\n    {kind}; up to {device.channels} channels, {device.rate_hz} Hz")
        )
    if not found:
        say("No microphone is plugged in and free. 'edgeasd doctor' looks for the cause.")
    elif not all(device.hardware for device in found):
        say(
            "\nA sound card is safe to name. A virtual device may lead to another microphone after a restart,"
            "\nand one that belongs to a desktop's sound server is out of a service's reach."
        )


COMMANDS = [devices]
