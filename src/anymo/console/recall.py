"""The page that shows what a task would be given, and why. It records nothing."""

from starlette.responses import Response

from anymo.console.rendering import render
from anymo.console.request import PageRequest
from anymo.context.recall.preview import ALSO
from anymo.context.recall.start import ALL_FITS, HAS_ROOM


def page(request: PageRequest) -> Response:
    """Show what recall would give for the typed prompt, file, command and error."""
    file = request.get("file").strip()
    command = request.get("command").strip()
    recalled = request.workspace.recall(
        request.get("task"),
        files=[file] if file else [],
        commands=[command] if command else [],
        error=request.get("error"),
    )
    for_room = (ALL_FITS, HAS_ROOM)  # The reasons of items that only fill spare room.
    brought = [each for each in recalled if each.why not in for_room]
    matching_first = sorted(brought, key=lambda each: ALSO not in each.why)
    return render(
        request,
        "recall",
        brought=matching_first,
        filling=[each for each in recalled if each.why in for_room],
    )
