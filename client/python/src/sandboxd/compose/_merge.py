"""Lays one part of a compose file over another, as `extends` and further files do."""

from sandboxd.compose._value import Value

# The keys below a service that have rules of their own.
_REPLACED = {("command",), ("entrypoint",), ("healthcheck", "test")}
_PAIRS = {("environment",), ("labels",), ("build", "args"), ("depends_on",), ("networks",)}
_ONE_OR_MORE = {("env_file",), ("tmpfs",)}


def host_lines(value: Value) -> list[Value]:
    """`extra_hosts` in its list form."""
    if not isinstance(value.data, dict):
        return value.items()
    return [
        address.holding(f"{name}={address.text()}")
        for name, addresses in value.mapping().items()
        for address in addresses.one_or_more()
    ]


def _long_form(value: Value) -> Value:
    keys = value.keys[2:] if value.keys[:1] == ("services",) else ()
    if keys in _PAIRS:
        return value.holding(value.pairs())
    if keys in _ONE_OR_MORE:
        return value.holding(value.one_or_more())
    if keys == ("extra_hosts",):
        return value.holding(host_lines(value))
    if keys == ("build",) and isinstance(value.data, str):
        return value.holding({"context": value})
    return value


def without_resets(value: Value) -> Value:
    if not isinstance(value.data, dict):
        return value
    kept = {key: item for key, item in value.data.items() if item.tag != "!reset"}
    return value.holding({key: without_resets(item) for key, item in kept.items()})


def merge(base: Value, over: Value) -> Value:
    """What is tagged `!reset` stays, for the merges to come, until without_resets()."""
    if over.tag or base.tag == "!reset" or base.data is None or over.keys[2:] in _REPLACED:
        return over
    if over.data is None:
        # A variable with no value is taken from the environment. Other empty keys say nothing.
        return over if over.keys[2:3] == ("environment",) and len(over.keys) > 3 else base
    base, over = _long_form(base), _long_form(over)
    if isinstance(base.data, dict) and isinstance(over.data, dict):
        merged = dict(base.data)
        for key, item in over.data.items():
            merged[key] = merge(merged[key], item) if key in merged else item
        return base.holding(merged)
    if isinstance(base.data, list) and isinstance(over.data, list):
        return over.holding(base.data + over.data)
    return over
