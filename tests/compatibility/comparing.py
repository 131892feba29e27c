"""Decides whether a description of today's interfaces still covers a recorded one."""

#: In place of a list of allowed values or types, where there is no restriction.
ANY = "any"


def breaks(then, now, path=""):
    """Each way in which `now` would break a program that was written against `then`.

    A mapping may gain keys and a list may gain members, with two exceptions: a list named `required` may only lose
    members, and one named `positional` may only grow at its end. A `maximum` may rise and a `minimum` may fall;
    either may go, but not appear.
    """
    name = path.rpartition(" > ")[2]
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            inner = f"{path} > {key}" if path else key
            if key in now:
                yield from breaks(value, now[key], inner)
            elif not _is_bound(key, value):
                yield f"{inner} is gone"
        yield from (f"{path} has gained a {key}" for key in now.keys() - then.keys() if _is_bound(key, now[key]))
    elif name in ("types", "values") and now == ANY:
        return
    elif _is_bound(name, then):
        if now < then if name == "maximum" else now > then:
            yield f"{path} was {then} and is {now}"
    elif isinstance(then, list) and isinstance(now, list):
        if name == "required":
            yield from (f"{path} has gained {each}" for each in now if each not in then)
        elif name != "positional":
            yield from (f"{path} has lost {each}" for each in then if each not in now)
        elif now[: len(then)] != then:
            yield f"{path} was {then} and is {now}"
    elif then != now:
        yield f"{path} was {then!r} and is {now!r}"


def _is_bound(name, value):
    return name in ("maximum", "minimum") and isinstance(value, int | float)


def holds(now, then):
    """Whether everything that was written is still there. New fields are welcome."""
    if isinstance(then, dict):
        return isinstance(now, dict) and all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return isinstance(now, list) and len(now) == len(then) and all(map(holds, now, then))
    return now == then
