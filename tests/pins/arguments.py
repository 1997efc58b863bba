"""Lines for what a Python call, a command or an MCP tool takes. rules.py explains their forms."""

import inspect
import json
import math

import click


def of_function(call, function):
    """Yield the lines of a function, a method or a class's constructor."""
    yield call
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(parameters):
        start = f"{call} takes {_parameter_name(parameter, position)}"
        yield start
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            yield f"{start} in position {position}"
        if parameter.default is not parameter.empty:
            yield f"{start} default {parameter.default!r}"


def _parameter_name(parameter, position):
    if parameter.kind is parameter.VAR_POSITIONAL:
        return f"*{parameter.name}"
    if parameter.kind is parameter.VAR_KEYWORD:
        return f"**{parameter.name}"
    if parameter.kind is parameter.POSITIONAL_ONLY:
        return str(position)
    return parameter.name


def of_command(call, command):
    """Yield the lines of a click command."""
    yield call
    positional = [each for each in command.params if isinstance(each, click.Argument)]
    for parameter in command.params:
        if parameter in positional:
            start = f"{call} takes {parameter.name.upper()}"
            yield f"{start} in position {positional.index(parameter)}"
        else:
            flags = [*parameter.opts, *parameter.secondary_opts]
            name = next((flag for flag in flags if flag.startswith("--")), flags[0])
            start = f"{call} takes {name}"
            yield f"{start} {'alone' if parameter.is_flag else 'with a value'}"
            yield from (f"{start} also as {flag}" for flag in flags if flag != name)
        yield start
        yield from (f"{start} {fact}" for fact in _parameter_facts(parameter))


def _parameter_facts(parameter):
    if not parameter.required:
        yield f"default {_default_of(parameter)!r}"
    if parameter.multiple or parameter.nargs == -1:
        yield "repeatedly"
    if parameter.envvar:
        yield f"also from ${parameter.envvar}"
    for choice in getattr(parameter.type, "choices", ()):
        yield f"choice {choice}"
    if isinstance(parameter.type, click.types.IntParamType | click.types.FloatParamType):
        yield from _limits(
            getattr(parameter.type, "min", None), getattr(parameter.type, "max", None)
        )


def _default_of(parameter):
    # Releases of click differ in how they say that no default was given.
    default = parameter.to_info_dict()["default"]
    if getattr(parameter, "is_flag", False):
        return bool(default)
    return None if default in ((), []) else default


def of_tool(call, schema):
    """Yield the lines of an MCP tool, given its input schema."""
    yield call
    for name, field in schema["properties"].items():
        start = f"{call} takes {name}"
        yield start
        if name not in schema.get("required", ()):
            yield f"{start} default {json.dumps(field.get('default'))}"
        yield from (f"{start} {fact}" for fact in _schema_facts(field, schema))


def _schema_facts(field, schema):
    for keyword, value in field.items():
        if keyword == "$ref":
            yield from _schema_facts(schema["$defs"][value.rpartition("/")[2]], schema)
        elif keyword == "anyOf":
            for alternative in value:
                yield from _schema_facts(alternative, schema)
        elif keyword == "items":
            yield from (f"item {fact}" for fact in _schema_facts(value, schema))
        elif keyword == "enum":
            yield from (f"choice {choice}" for choice in value)
        elif keyword == "type":
            yield f"type {value}"
        elif keyword not in ("title", "description", "default", "minimum", "maximum"):
            yield f"{keyword} {json.dumps(value)}"
    if field.get("type") in ("integer", "number"):
        yield from _limits(field.get("minimum"), field.get("maximum"))


def _limits(least, most):
    # A missing limit is pinned too, so that adding one is a break.
    yield f"at least {-math.inf if least is None else least}"
    yield f"at most {math.inf if most is None else most}"
