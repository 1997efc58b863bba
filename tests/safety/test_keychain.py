"""A machine with several keyring backends."""

import keyring
import pytest

from anymo.errors import KeychainError
from anymo.safety.keychain import delete_secret, load_secret, store_secret


class Keychain:
    def __init__(self, priority=5):
        self.priority, self.secrets = priority, {}

    def get_password(self, service, name):
        return self.secrets.get((service, name))

    def set_password(self, service, name, secret):
        self.secrets[service, name] = secret

    def delete_password(self, service, name):
        del self.secrets[service, name]


class RefusingHelper:
    """Like a package registry's helper, which serves only its own hosts."""

    priority = 9

    def get_password(self, service, name):
        return None

    def set_password(self, service, name, secret):
        raise NotImplementedError


class SilentHelper(RefusingHelper):
    def set_password(self, service, name, secret):
        pass


def install(monkeypatch, *backends):
    chainer = type("Chainer", (), {"backends": backends})
    monkeypatch.setattr(keyring, "get_keyring", chainer)


@pytest.mark.parametrize("helper", [RefusingHelper, SilentHelper])
def test_a_helper_that_outranks_the_keychain_is_passed_over(monkeypatch, helper):
    install(monkeypatch, helper(), keychain := Keychain())
    store_secret("operator", "made up")
    assert load_secret("operator") == "made up" and load_secret("another") is None
    delete_secret("operator")
    assert not keychain.secrets


def test_a_deleted_secret_does_not_come_back_from_a_lower_backend(monkeypatch):
    install(monkeypatch, first := Keychain(), second := Keychain(priority=2))
    for backend in (first, second):
        backend.set_password("anymo", "operator", "made up")
    delete_secret("operator")
    assert not first.secrets and not second.secrets


def test_a_plain_file_is_never_the_next_choice(monkeypatch):
    install(monkeypatch, RefusingHelper(), plain := Keychain(priority=0.5))
    with pytest.raises(KeychainError, match="no keychain"):
        store_secret("operator", "made up")
    assert not plain.secrets
