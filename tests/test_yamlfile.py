import string

import pytest

from edgeasd.errors import EdgeasdError
from edgeasd.spec import Spec
from edgeasd.yamlfile import read_yaml, validate


class Inner(Spec):
    length_s: float = 1
    password: str = ""


class Outer(Spec):
    inner: Inner


def load(tmp_path, data):
    (tmp_path / "c.yaml").write_bytes(data if isinstance(data, bytes) else data.encode())
    return validate(Outer, read_yaml(tmp_path / "c.yaml"), "c.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_what_windows_editors_save_is_read(tmp_path, encoding):
    assert load(tmp_path, "inner:\r\n  password: é\r\n".encode(encoding)).inner.password == "é"


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}, *a{i - 1}]\n" for i in range(1, 18))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("inner: {lenght_s: 2}", "inner: unknown key 'lenght_s'; did you mean 'length_s'"),
        ("inner: {length_s: .nan}", "inner.length_s: .*finite"),
        ("inner: {}\ninner: {}", "line 2: 'inner' is set twice"),
        ("inner:\n\tlength_s: 2", "line 2: not valid YAML"),
        ("inner:\n  password: hunter2: x", "line 2: not valid YAML"),
        ("inner: {password: [hunter2]}", "inner.password"),
        ("- a", "key: value"),
        (b"inner: \xe9\xe9", "UTF-8"),
        ("a: " + "[" * 5_000, "nested"),
        ("a: &a [*a]", "nested"),
        (BOMB, "values"),
        ("#" * 300_000, "limit"),
    ],
    ids=range(12),
)
def test_a_bad_file_is_named_with_its_cause_and_without_its_values(tmp_path, text, message):
    with pytest.raises(EdgeasdError, match=f"c.yaml: .*{message}") as caught:
        load(tmp_path, text)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("form", ["inner:\n  password: {}\n", "inner: {{password: {}}}"])
def test_an_unquoted_password_is_never_repeated_and_never_dropped(tmp_path, form):
    marks = [*string.punctuation.replace("#", ""), "!!", "!!int ", "!!float ", "!a!", "!<", '"\\', "!'"]
    for password in (text for mark in marks for text in (f"{mark}hunter2", f"hunter2{mark}hunter2")):
        try:
            assert load(tmp_path, form.format(password)).inner.password.endswith("hunter2")
        except EdgeasdError as error:
            assert "hunter2" not in str(error), password
    for password in ("*hunter2", "&hunter2", "!hunter2"):
        with pytest.raises(EdgeasdError, match=r"line \d: .* in quotes"):
            load(tmp_path, form.format(password))
