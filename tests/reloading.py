"""Round-trips a component of a saved model through serialization."""

from foldwise.core.storage import deserialize_state, serialize_state


def reload_component(component, n_features=None):
    reloaded = deserialize_state(*serialize_state(component), type(component))
    if n_features is not None:
        reloaded.validate(n_features)
    return reloaded
