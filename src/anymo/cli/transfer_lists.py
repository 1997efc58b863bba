"""The lists that a transfer shows: what travels, what will be erased, and what stays."""

from anymo.cli.output import counted, note, one_line
from anymo.memory.ownership import Key, name_of
from anymo.sync.transfer.inclusion import may_be_included
from anymo.sync.transfer.offers import Offer
from anymo.sync.transfer.purging import Purge


def note_contents(offer: Offer) -> None:
    """Show every text in the offer in full, so that nothing travels unseen."""
    for item in offer.items:
        note(f"  {one_line(name_of(item.slot))} ({one_line(item.type)})")
        title = item.title if item.title != item.key else ""
        texts = [text for text in (title, item.description, item.frontmatter, item.value) if text]
        for name, trigger in item.triggers.items():
            texts.append(name if trigger is True else f"{name}: {', '.join(trigger)}")
        for line in "\n".join(texts).splitlines():
            note(f"    | {line}")
    token = offer.token
    if token:
        endpoint = f", through {one_line(token.rpc)}" if token.rpc else ""
        note(f"  Token {token.id} of {token.contract} on chain {token.chain}{endpoint}")


def note_purge(purge: Purge, offer: Offer | None = None) -> None:
    """Name what finishing erases and keeps. With an offer, also say which of it travels."""
    travelling = {item.slot for item in offer.items} if offer else set()
    erases = "`anymo transfer finish` will erase" if offer else "This erases"
    note(
        f"{erases} {counted(purge.runs, 'run')} with their conversations and artifacts, all files "
        f"in .anymo/memory/user/, and {counted(len(purge.erased_keys), 'key')} with their history:"
    )
    for key in purge.erased_keys:
        remarks = [key.type]
        if key.part != "all":
            remarks.append(f"only its {key.part}")
        elif key.slot in travelling:
            remarks.append("travels")
        elif offer:
            remarks.append("travels only with --include" if may_be_included(key) else "private")
        _note_key(key, remarks)

    others = "Skills, settings, and personal, shared and users' memory stay"
    if purge.store:
        others += f", as does the ciphertext in {one_line(purge.store)}"
    note(f"{others}. So do these:" if purge.kept_keys else f"{others}.")
    for key in purge.kept_keys:
        stays_behind = offer and key.slot not in travelling
        _note_key(key, [key.type, "does not travel"] if stays_behind else [key.type])


def _note_key(key: Key, remarks: list[str]) -> None:
    note(f"  {one_line(name_of(key.slot))} ({', '.join(remarks)})")
