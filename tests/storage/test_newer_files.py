"""What a newer Anymo may have written is passed over, or refused with advice to upgrade."""

import pytest
from support import write

from anymo.config import load_settings
from anymo.errors import NewerFormatError, SettingsError
from anymo.storage.layout import StateFolder
from anymo.storage.sync_link import link_summary, read_link


def state_with_link(root, text):
    write(root, {".anymo/sync.json": text})
    return StateFolder(root, create=True)


@pytest.mark.parametrize("text", ["[later]", "[search]\nlater = 1", "[search]\nengine = 'later'"])
def test_an_unknown_setting_may_be_from_a_newer_anymo(root, text):
    write(root, {"anymo.project.toml": text})
    with pytest.raises(SettingsError, match=r"later.*newer Anymo"):
        load_settings(root)


@pytest.mark.parametrize("text", ["[search", "[search]\nprefer = 1"])
def test_a_malformed_setting_is_not_blamed_on_a_newer_anymo(root, text):
    write(root, {"anymo.project.toml": text})
    with pytest.raises(SettingsError) as raised:
        load_settings(root)
    assert "newer" not in str(raised.value)


def test_an_unknown_field_of_the_link_is_passed_over(root):
    assert read_link(state_with_link(root, '{"store": "there", "later": 1}')).store == "there"


def test_a_link_of_a_higher_version_asks_for_an_upgrade(root):
    state = state_with_link(root, '{"version": 2, "store": ["another", "shape"]}')
    with pytest.raises(NewerFormatError):
        read_link(state)
    assert "Upgrade Anymo" in link_summary(state)["problem"]


def test_a_link_of_the_wrong_shape_is_still_refused(root):
    with pytest.raises(SettingsError, match="Cannot read"):
        read_link(state_with_link(root, '{"store": 1}'))
