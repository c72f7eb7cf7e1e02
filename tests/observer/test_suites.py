"""Installing and replacing suites, with no server."""

from sandbox.observer import accounts, submissions, suites
from sandbox.observer.store import Store


def install(store, folder):
    (store.suites / folder).mkdir()
    suites.publish(store, "demo", [suite := suites.InstalledSuite("demo", "", 0, folder, "", "")])
    return suite


def test_a_replaced_suite_is_kept_only_while_a_submission_needs_it(tmp_path):
    store = Store(tmp_path / "data", create=True)
    token = accounts.authenticate(store, accounts.issue(store, "vendor", "bot"))
    waiting = submissions.add(store, token, install(store, "first"), "tag", "agent:1")
    install(store, "second")
    assert {each.name for each in store.suites.iterdir()} == {"first", "second"}
    submissions.end(store, waiting, "sealed")
    suites.publish(store, "demo", [])
    assert list(store.suites.iterdir()) == []
