import socket
import urllib.error
import urllib.request

import pytest

from edgeasd.errors import EdgeasdError
from edgeasd.web.access import Access, read_password
from edgeasd.web.guards import COOKIE, MAX_WRONG_PASSWORDS
from tests.web.parts import OWN, PASSWORD, alert, dashboard, signed_in, visitor


@pytest.fixture
def locked(site):
    return visitor(site, own_file=None)


@pytest.mark.parametrize("options", [{"address": "0.0.0.0"}, {"address": "::"}, {"host_names": ["a.test"]}])
def test_any_reach_beyond_loopback_closes_every_page(site, options):
    """Only the rule is built here; nothing listens."""
    assert visitor(site, **options).get("/").status_code == 401


def test_the_default_is_loopback_and_a_name_is_no_address():
    assert Access(PASSWORD).address == "127.0.0.1" and PASSWORD not in repr(Access(PASSWORD))
    with pytest.raises(EdgeasdError, match="not an IP address"):
        Access(PASSWORD, "pump.test")


def test_by_default_states_are_open_but_sound_and_buttons_are_not(site, fake):
    client, here = visitor(site), f"/machines/pump/alerts/{site.add_alert(alert(), sound=True)}"
    for address in ("/", "/metrics", "/machines/pump", "/machines/pump/scores.csv", here):
        response = client.get(address)
        assert response.status_code == 200
        assert not any(part in response.text for part in ("<audio", "data:image", "spectrum", "data-command"))
    sounds = [f"{here}/{name}" for name in ("window.wav", "normal.wav", "whole.wav", "recording.flac")]
    for address in (*sounds, "/machines/pump/parts/listening"):
        assert client.get(address).status_code == 401
    assert client.post("/machines/pump/commands", data={"command": "mute"}, headers=OWN).status_code == 401
    assert not fake.commands and str(site.path.parent / "password") in client.get(f"{here}?sign-in").text
    assert client.post(f"{here}?sign-in", data={"password": PASSWORD}, headers=OWN).location == here
    assert all(part in client.get(here).text for part in ("<audio", "data:image", "data-command"))


def test_a_copied_cookie_is_dead_after_signing_out(site, fake):
    first, copy, other = signed_in(client := visitor(site)), *(client.application.test_client() for _ in "12")
    signed_in(other)
    copy.set_cookie(COOKIE, first.get_cookie(COOKIE).value)
    assert copy.get(sound := "/machines/pump/parts/listening").status_code == 200
    first.post("/sign-out", headers=OWN)
    assert [each.get(sound).status_code for each in (first, copy, other)] == [401, 401, 200]


@pytest.mark.parametrize("address", ["/sign-out", "/machines/pump/commands", "/nothing", "//other.test/"])
def test_signing_in_never_leads_to_an_address_that_cannot_be_opened(locked, address):
    assert locked.post("/sign-out", headers=OWN).location == "/"
    asked = {"data": {"password": PASSWORD}, "headers": OWN, "environ_overrides": {"PATH_INFO": address}}
    assert locked.post("/", **asked).location == "/"


def test_programs_give_the_password_with_each_request(locked):
    for address in ("/metrics", "/machines/pump/scores.csv"):
        codes = [locked.get(address, auth=("any", word)).status_code for word in (PASSWORD, "a guess")]
        assert codes == [200, 401]


@pytest.mark.parametrize(
    ("host", "plain", "with_password"),
    [
        ("localhost:8750", True, True),
        ("127.0.0.1", True, True),
        ("[::1]:8750", True, True),
        ("192.0.2.7:8750", False, True),
        (f"{socket.gethostname()}.local", False, True),
        ("Proxy.test", False, True),
        ("rebound.test:8750", False, False),
        ("localhost.rebound.test", False, False),
        ("[", False, False),
        ("", False, False),
    ],
)
def test_only_known_host_names_are_answered(client, host, plain, with_password):
    assert Access(password=PASSWORD, host_names=["proxy.test"]).answers_to(host) == with_password
    assert client.get("/", environ_overrides={"HTTP_HOST": host}).status_code == (200 if plain else 400)


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Origin": "null"},
        {"Origin": "http://other.test"},
        {"Origin": "http://localhost:3000"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
    ],
)
def test_another_site_cannot_press_a_button(client, fake, headers):
    response = client.post("/machines/pump/commands", data={"command": "mute"}, headers=headers)
    assert response.status_code == 403 and not fake.commands


def test_another_site_may_link_to_a_page_and_no_more(client, site):
    here = f"/machines/pump/alerts/{site.add_alert(alert(), sound=True)}"

    def get(address, purpose):
        return client.get(address, headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": purpose})

    page = get(here, "document")
    assert page.status_code == 200 and "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    assert get(here, "iframe").status_code == 403
    for address in (f"{here}/window.wav", f"{here}/recording.flac", "/machines/pump/scores.csv"):
        assert {get(address, purpose).status_code for purpose in ("audio", "empty", "document")} == {403}
    assert client.get(f"{here}/window.wav").headers["Cross-Origin-Resource-Policy"] == "same-origin"


def test_with_a_password_nothing_is_served_before_signing_in(locked, site, fake):
    id = site.add_alert(alert(), sound=True)
    urls = locked.application.url_map.bind("")
    values = {"key": "pump", "id": id, "test": 1}
    for rule in urls.map.iter_rules():
        if rule.endpoint not in ("static", "sign_out"):
            values["which"] = "scores" if rule.endpoint == "machine.export" else "window"
            values["part"] = "state"
            address = urls.build(rule.endpoint, values, append_unknown=False)
            method = "POST" if "POST" in rule.methods else "GET"
            response = locked.open(address, method=method, data={"command": "mute"}, headers=OWN)
            assert response.status_code == 401 and "pump" not in response.text
    assert not fake.commands

    here = "/machines/pump?period=day"
    assert locked.post(here, data={"password": "wrong"}, headers=OWN).status_code == 401
    signed_in = locked.post(here, data={"password": PASSWORD}, headers=OWN)
    assert signed_in.location == here and "HttpOnly" in signed_in.headers["Set-Cookie"]
    assert locked.get(here).status_code == 200
    locked.post("/sign-out", headers=OWN)
    assert locked.get(here).status_code == 401


def test_guessing_is_slowed(locked):
    for _ in range(MAX_WRONG_PASSWORDS):
        assert locked.post("/", data={"password": "a guess"}, headers=OWN).status_code == 401
    assert locked.post("/", data={"password": PASSWORD}, headers=OWN).status_code == 429


def test_a_password_file_is_read_as_editors_save_it(tmp_path):
    (path := tmp_path / "password").write_text(f"\ufeff{PASSWORD}\r\n")
    assert read_password(path) == PASSWORD
    path.write_text("\n")
    with pytest.raises(EdgeasdError, match="at least 8"):
        read_password(path)
    with pytest.raises(EdgeasdError, match="cannot read the password"):
        read_password(tmp_path / "missing")


@pytest.mark.parametrize(
    "moved", ["evidence", "evidence/{}", "evidence/{}/alert.flac", "history", "machine.json", "control.sock"]
)
def test_no_link_leads_out_of_a_state_folder(client, site, fake, tmp_path, moved):
    id = site.add_alert(alert(), sound=True)
    inside = site.path / moved.format(id)
    inside.symlink_to(inside.rename(tmp_path / "outside"))
    asked = f"alerts/{id}/recording.flac" if moved.startswith("evidence") else "alerts.csv"
    response = client.get(f"/machines/pump/{asked}")
    assert response.status_code == 409 and "leads out of the state folder" in response.text


@pytest.mark.parametrize(
    "address",
    ["/static/../page.py", "/machines/%2e%2e/scores.csv", "/machines/pump/alerts/%2e%2e/recording.flac"],
)
def test_no_address_leads_out_of_a_state_folder(client, address):
    assert client.get(address).status_code == 404


def test_the_password_is_made_once_for_its_owner_alone(site, tmp_path):
    passwords = []
    for _ in range(2):
        with dashboard("--state-dir", site.path, env={"STATE_DIRECTORY": tmp_path / "data"}) as server:
            passwords.append(server.password)
    assert passwords[0] == passwords[1] and len(passwords[0]) >= 16
    assert (tmp_path / "data" / "password").stat().st_mode & 0o777 == 0o600


def test_the_command_takes_a_credential_names_a_busy_port_and_stops_cleanly(edgeasd, site, tmp_path):
    (tmp_path / "dashboard-password").write_text(PASSWORD)
    with dashboard("--state-dir", site.path, env={"CREDENTIALS_DIRECTORY": tmp_path}) as server:
        assert server.url.startswith("http://127.0.0.1:")
        with pytest.raises(urllib.error.HTTPError, match="401"):
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(server.url)
        second = edgeasd("dashboard", "--data-dir", tmp_path, "--port", server.url.rpartition(":")[2])
        assert second.returncode == 1 and "already in use" in second.stderr
    assert server.returncode == 0
