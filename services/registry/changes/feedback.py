"""What feedback changes in the catalog."""

from collections.abc import Mapping

from agent_reach.shared.auth.access import Access
from agent_reach.shared.catalog.search_text import may_give_feedback
from agent_reach.shared.contracts.errors import Forbidden, NotFound, TooLarge
from agent_reach.shared.contracts.messages import CatalogEntry, FeedbackExample, Registration

MAX_LESSONS = 200  # of one capability, whose entry has to fit in a record


def relearned(
    registration: Registration, current: Mapping[str, CatalogEntry], access: Access
) -> dict[str, list[FeedbackExample]]:
    """The new lessons of each capability whose lessons change. A request belongs to the last one named for it."""
    if not (registration.learn or registration.forget):
        return {}
    holders = {lesson.id: name for name, entry in current.items() for lesson in entry.learned}
    if unknown := set(registration.forget) - holders.keys():
        raise NotFound(f'There is no feedback "{min(unknown)}".')
    if unknown := registration.learn.keys() - current.keys():
        raise NotFound(f'There is no capability named "{min(unknown)}".', field="capability")

    leaving = {*registration.forget, *(lesson.id for lesson in registration.learn.values())}
    touched = {*registration.learn, *(holders[each] for each in leaving & holders.keys())}
    if not all(may_give_feedback(access, registration.caller, current[name]) for name in touched):
        raise Forbidden("Only a capability's registrant or an operator may give it feedback, or take feedback from it.")
    lessons = {name: [each for each in current[name].learned if each.id not in leaving] for name in touched}
    for name, lesson in registration.learn.items():
        if len(lessons[name]) >= MAX_LESSONS:
            raise TooLarge(f"{name} has {MAX_LESSONS} corrections, which is the limit; undo some first.")
        lessons[name].append(lesson)
    return lessons
