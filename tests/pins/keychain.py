"""A keychain that keeps nothing, so that `anymo operator` never reaches the real one."""

from keyring.backend import KeyringBackend


class Forgetful(KeyringBackend):
    priority = 1

    def get_password(self, service, username):
        return None

    def set_password(self, service, username, password):
        pass
