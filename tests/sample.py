"""The quarter of a slow test's cases that runs where all of them would take too long."""

from collections import Counter, defaultdict


def quarter(cases):
    """The indices of a quarter of `cases`, each a dict of parameters, that spreads over the values.

    A fixed stride would line up with a grid of parameters, and take one kernel of four every time.
    """
    values = [[(name, repr(value)) for name, value in case.items()] for case in cases]
    # Ties go to every fourth case from the last, where lists have their most involved kernel.
    rest = [index for offset in range(4) for index in range(len(cases))[-1 - offset :: -4]]
    taken, used = [], Counter()
    while 4 * len(taken) < len(cases):
        index = min(rest, key=lambda each: sum(used[value] for value in values[each]))
        rest.remove(index)
        taken.append(index)
        used.update(values[index])
    return taken


def beyond_the_sample(items):
    """All but a quarter of the cases of each test marked `sampled`."""
    tests = defaultdict(list)
    for item in items:
        marked = item.get_closest_marker("sampled") and not item.get_closest_marker("skip")
        if marked and hasattr(item, "callspec"):
            tests[item.path, item.originalname].append(item)
    left_out = set()
    for cases in tests.values():
        taken = quarter([case.callspec.params for case in cases])
        left_out.update(case for index, case in enumerate(cases) if index not in taken)
    return left_out
