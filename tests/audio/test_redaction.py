import shlex

import pytest

from edgeasd.audio.live.capture import Capture
from edgeasd.audio.live.redaction import Redactor
from edgeasd.audio.live.settings import AudioSettings

PLACES = [
    "ffmpeg -i rtsp://admin:{}@cam:554/1",
    "ffmpeg -i rtsp://cam/user=admin&password={}&channel=1.sdp",
    "ffmpeg -i rtsp://cam/user=admin_password={}_channel=1",
    "ffmpeg -i https://cam/live/{}/audio",
    "ffmpeg -i http://cam/audio.cgi?k={}",
    "ffmpeg -headers 'Authorization: Bearer {}' -i http://cam",
    "curl -u admin:{} http://cam",
    "wget --password={} http://cam",
    "grab cam admin {}",
    "sh -c 'curl --user admin:{} http://cam | sox - -t wav -'",
    "sh -c 'PASSWORD={} grab'",
]


@pytest.mark.parametrize("secret", ["hunter2", "7351", *(f"Xy7q{sign}Zt41" for sign in "!@%#?/*+._-:&=")])
def test_a_secret_is_hidden_wherever_it_stands_and_however_it_is_repeated(secret):
    for place in PLACES:
        command = shlex.split(place.format(secret))
        redact = Redactor(command)
        for said in (" ".join(command), *command, f"login failed for '{secret}'", f"GET /{secret} 401"):
            assert secret[:4] not in redact(said) and secret[-4:] not in redact(said), place


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("arecord -q -D default", "arecord: main:831: audio open error: Device or resource busy"),
        ("ffmpeg -loglevel error -i rtsp://cam/stream", "Connection to tcp://cam:554 failed: I/O error"),
        ("cat /dev/shm/sound.wav", "cat: /dev/shm/sound.wav: No such file or directory"),
        ("sh -c 'echo no such card >&2'", "no such card"),
    ],
)
def test_the_cause_stays_readable(command, said):
    assert Redactor(shlex.split(command))(said) == said


def test_a_url_from_elsewhere_and_a_command_written_as_one_word_are_hidden_too():
    assert Redactor(["grab"])("rtsp://me:hunter2@cam/x?y=1: refused") == "rtsp://***cam/***: refused"
    assert "hunter2" not in Capture(AudioSettings(command=["ffmpeg -i rtsp://cam/a/hunter2"])).source
