"""Where a URL would send, and with which password. These tests only parse: nothing is sent."""

import string
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeasd.errors import EdgeasdError
from edgeasd.outputs.notify.urls import service_for

HOST = "push.example.com"
FORMS = [
    f"ntfys://pump:{{}}@{HOST}/alarms",
    f"ntfy://pump:{{}}@{HOST}:8080?to=alarms",
    f"jsons://pump:{{}}@{HOST}/hook",
    f"mailtos://pump:{{}}@{HOST}?to=desk@example.com",
    f"mailtos://{HOST}?user=pump&pass={{}}&to=desk@example.com",
]


@settings(max_examples=600, derandomize=True, deadline=None)
@given(st.sampled_from(FORMS), st.lists(st.sampled_from([*"/?@#:&;%=+ ", "12", "41", "hunter2"]), max_size=4))
def test_a_password_as_typed_is_used_whole_on_the_named_host_or_is_refused(form, parts):
    password = f"{''.join(parts)}z"
    try:
        service = service_for(form.format(password))
    except EdgeasdError as error:
        assert "hunter2" not in str(error) and "%2F" in str(error)
    else:
        assert (service.host, service.password) == (HOST, password)
        assert getattr(service, "mode", "private") == "private"


@pytest.mark.parametrize("form", FORMS)
def test_any_password_can_be_escaped(form):
    password = f"{string.punctuation}%41é z"
    service = service_for(form.format(quote(password, safe="")))
    assert (service.host, service.password) == (HOST, password)


@pytest.mark.parametrize(
    ("url", "host", "topics"),
    [
        (f"ntfy://{HOST}?to=alarms", HOST, ["alarms"]),
        (f"NTFYS://{HOST}/?to=a,b&mode=private", HOST, ["a", "b"]),
        ("ntfy://nas:8080?to=alarms&token=tk_1", "nas", ["alarms"]),
        ("ntfy://ntfy.sh.example.com?to=alarms", "ntfy.sh.example.com", ["alarms"]),
        ("ntfys://ntfy.sh/alarms", "ntfy.sh", ["alarms"]),
    ],
)
def test_ntfy_goes_to_the_host_that_is_named(url, host, topics):
    service = service_for(url)
    assert (service.mode, service.host, service.topics) == ("private", host, topics)


@pytest.mark.parametrize(
    "rest", ["alarms", HOST, f"{HOST}/alarms?mode=cloud", f"{HOST}/a?x=1;MODE=cloud", "my server/a", "/a", ""]
)
def test_ntfy_without_a_server_and_a_topic_is_refused(rest):
    with pytest.raises(EdgeasdError, match="name the server and a topic"):
        service_for(f"ntfy://{rest}")


@pytest.mark.parametrize(
    "url",
    [
        "tgram://123456789:abcdefg_hijklmnop/@channel",
        f"mailtos://pump:secret@{HOST}:587/desk@example.com",
        f"mailtos://pump@example.com:secret@{HOST}?cc=a@example.com",
        f"matrixs://pump:secret@{HOST}/#room/@desk:example.com",
        f"jsons://{HOST}/hook/a@b?:who=desk@example.com",
        "json://[::1]:8080/hook",
        f"https://discord.com/api/webhooks/{'1' * 18}/{'a' * 64}",
    ],
)
def test_the_usual_forms_are_taken(url):
    assert service_for(url).overflow_mode == "split"


def test_port_465_starts_with_tls_and_the_url_has_the_last_word():
    assert service_for(f"mailtos://pump:secret@{HOST}:465").secure_mode == "ssl"
    own = service_for(f"json://{HOST}?rto=2&overflow=truncate&redirect=yes")
    assert (own.socket_read_timeout, own.overflow_mode, own.redirects) == (2, "truncate", True)
