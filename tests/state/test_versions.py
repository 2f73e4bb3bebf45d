"""The list of model versions."""

import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from edgeasd.state.folder import StateFolder
from edgeasd.state.versions import MOST_VERSIONS, Versions


@settings(max_examples=8)
@given(st.lists(st.sampled_from(["normal"] * 4 + ["undo", "rollback", "relearn"]), min_size=15, max_size=30))
def test_the_list_is_bounded_and_always_leads_back_to_the_learned_model(steps):
    with tempfile.TemporaryDirectory() as name:
        folder = StateFolder(Path(name))
        versions = Versions(folder)
        for id, step in enumerate(["relearn", *steps]):
            old = versions.current
            if step == "rollback":
                new = next(iter(versions.behind()), old)
                assert new.origin != old.origin or set(new.normal) <= set(old.normal)
            else:
                normal = (
                    [] if step == "relearn" else old.normal[1:] if step == "undo" else [*old.normal, str(id)]
                )
                new = versions.following(str(id), step, None if step == "relearn" else old.origin, normal)
                assert not versions.numbered(new.number)
                versions.path(new).mkdir(parents=True)
                versions.add(new)
            versions.use(new)
            assert len(list(folder.versions.glob("*/"))) == len(versions.kept) <= MOST_VERSIONS
            if new.origin == max((each.origin for each in versions.kept), key=int):
                assert any(
                    not each.normal and each.origin == new.origin for each in [new, *versions.behind()]
                )
        assert (Versions(folder).kept, Versions(folder).current) == (versions.kept, versions.current)


def test_growth_pushes_out_no_version_that_a_user_made(tmp_path):
    versions = Versions(StateFolder(tmp_path))
    for id, kind in enumerate(["learn", "add", "add", *["grow"] * 30]):
        new = versions.following(str(id), kind, "0", [], kind)
        versions.path(new).mkdir(parents=True)
        versions.add(new)
        versions.use(new)
    assert [version.number for version in versions.behind()] == [32, 31, 30, 3, 2, 1]
