import pytest

from anymo.storage.stray_copies import is_conflict_copy


@pytest.mark.parametrize(
    "path",
    [
        "plan.sync-conflict-20250926-224656-C5H6PTH.md",
        "notes/plan (Ann's conflicted copy 2026-04-15).md",
        "plan (In Konflikt stehende Kopie von Achim 2026-11-01).md",
        "plan (conflicted copy 2026-07-10 070952).md",
        "plan (Conflicted copy ThinkPad-T14 202603121129).md",
        "notes (Case Conflict 1)/plan.md",
        "plan_conflict-20180328-101500.md",
        "plan (SFConflict ann@example.com 2015-03-07-11-30-28).md",
        "plan_Ann-PC_Jan-03-0901-2013_CaseConflict_1.md",
        "plan [conflicted].md",
        "plan-DESKTOP-4F7K2QX.md",
        "plan-LAPTOP-9B3TQ0LM-2.docx",
    ],
)
def test_a_sync_tools_copy_is_recognised(path):
    assert is_conflict_copy(path)


@pytest.mark.parametrize(
    "path",
    [
        "Git handbook (Conflict resolution).md",
        "What is a conflicted copy.md",
        "src/merge_conflict-handler.py",
        "docs/sync-conflict.md",
        "app/[conflict]/page.tsx",
        "setup-desktop-windows.md",
        "hosts/DESKTOP-4F7K2QX.md",
        "plan (1).md",
    ],
)
def test_a_name_that_a_person_gave_is_not(path):
    assert not is_conflict_copy(path)
