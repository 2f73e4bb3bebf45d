# Settings for one machine. Every one is optional: remove the "# " before a line to set it.
# A value shown is the default, unless it is called an example. Flags override this file.
# Relative paths start from this file's folder. Restart the service after a change.

# The machine's name in topics (edgeasd/NAME/alert) and in Home Assistant. By default, the state
# folder's name and a code that is unique to this board. Example:
# name: pump1

# Where the machine stands. It is shown in notifications and on the plant's page. Example:
# location: Hall 2, north wall

# The address at which people open this computer's dashboard, for links in notifications.
# By default, port 8750 of this computer's host name. Example:
# dashboard_url: http://pump1.local:8750

# Phone push, e-mail, chat or webhooks, as Apprise URLs; see docs/manual/get-alerts.md. No broker is needed.
# For a target with settings, write {url: "...", alarms_only: true, repeat_s: 1800}. Example:
# notify: ["ntfys://ntfy.example.com/pumps"]

# History, evidence and waiting alerts. The systemd unit always uses /var/lib/edgeasd/INSTANCE;
# otherwise the default is a folder in ~/.local/state/edgeasd. Example:
# state_dir: /var/lib/edgeasd/pump1

# The model, by default in the state folder. If the folder is missing, a model is learned on site. Example:
# model: /var/lib/edgeasd/pump1/model

# The shaft's speed and its bearings. An alert can then name the damaged part, and gives a new tone as a
# multiple of the shaft rate. A bearing is a designation, or "ELEMENTS,ELEMENT_DIAMETER,PITCH_DIAMETER".
# Examples:
# rpm: 1480
# bearings: {drive end: 6205, fan end: "8,6.75,28.5"}

audio:
  # A name from 'edgeasd devices'. Not needed if there is only one microphone. Example:
  # device: "hw:CARD=Device,DEV=0"

  # In place of a device, any command that writes WAV to standard output. No shell runs it. Example:
  # command: ffmpeg -loglevel warning -i rtsp://camera/stream -vn -f wav -
  # If it writes raw samples instead (u8, s16le, s24le, s32le, f32le), also set the next three. Example:
  # format: s32le

  # By default, 48 kHz or else the device's own rate, and all of its inputs if it has up to six, else two.
  # Examples:
  # rate_hz: 48000
  # channels: 2

  # The channel to use, counted from 0. By default, the one that the model learned from, or else the first
  # that is not dead. Example:
  # channel: 0

  # The channels of a microphone array, in place of channel, and that of a second microphone a few metres
  # from the machine. They are used for learning; a model listens to those that it learned from. Examples:
  # array: [0, 1, 2, 3]
  # reference: 1

  # From the start of one window to the next. By default, the window's length. Example:
  # hop_s: 5

  # No sound, or a dead signal, for this long is a microphone fault.
  # timeout_s: 10

  # Clean sound for this long ends a microphone fault. After a loose cable it waits longer.
  # recover_s: 15

  # Sound that can wait to be scored. Beyond this the oldest is dropped, and counted as an overrun.
  # buffer_s: 30

mqtt:
  # mqtt://host:port, or mqtts://host:port for TLS. Without it, events go to the terminal. Example:
  # url: mqtt://broker.local:1883

  # The password can be here, in a file of its own, or in EDGEASD_MQTT_PASSWORD. Examples:
  # username: pump1
  # password: "in quotes"
  # password_file: pump1.password

  # For TLS: a private CA in place of the system's, and a client certificate. Examples:
  # ca_file: ca.pem
  # cert_file: pump1.pem
  # key_file: pump1.key

  # The start of every topic, as in edgeasd/NAME/alert. It may have several levels.
  # prefix: edgeasd

  # Obey edgeasd/NAME/command. Whoever can publish there can then mute this machine.
  # commands: false

  # Announce the machine to Home Assistant.
  # discovery: true
  # discovery_prefix: homeassistant

# What the plant's controller publishes on the same broker. See docs/plant.md.
plant:
  # The topic that says whether the machine runs: ON, OFF, true, false or a number. For JSON, name the key.
  # With "above", a number such as a current means running only over that value. Example:
  # running: {topic: plc/pump1, key: motor.running}
  # In a list of tags, such as Kepware's, write {topic: iotgateway, key: values.v, tag: Line1.Pump1.Running}.

  # The topic of the shaft's speed. "scale" turns the value into rpm, such as 29.5 for a drive's Hz. Example:
  # speed: {topic: plc/pump1/frequency, scale: 29.5}

  # A value that is not published again within this time is no longer used, and the sound decides.
  # By default it holds until it changes, or until a controller that repeats it falls silent. Example:
  # stale_s: 900

  # The same happens when the machine has been reported as off for this many hours on end.
  # longest_off_h: 72

alerts:
  # From 0.1 to 3; the threshold is 1 divided by it. Higher finds smaller faults, and raises more false alerts.
  # sensitivity: 1.0

  # How long the sound must be wrong to raise an alert. 0 alerts on the first window.
  # persistence_s: 30

  # How long it must be normal again to clear the alert.
  # clear_s: 80

  # Raise no alert when the machine stops, even though it never stopped while it was learned.
  # stopping_is_normal: false

# Used when there is no model, and by 'edgeasd relearn', which keeps the model's recipe and window.
learning:
  # Long enough to hear every normal state. 'edgeasd finish-learning' ends it early.
  # hours: 24

  # Go on learning the weather, shifts and seasons while monitoring.
  # grow: true

  # A recipe's name or file.
  # recipe: default

  # The length of a window. By default the recipe's, which is 10 s. Example:
  # window_s: 10

  # Sound under this level is near-silence, which is not enough to learn from.
  # silence_dbfs: -70

storage:
  # For the history and the evidence together; the oldest goes first.
  # quota_mb: 500

  # Keep the sound around each alert. It may hold speech, and never leaves the state folder.
  # recordings: true
