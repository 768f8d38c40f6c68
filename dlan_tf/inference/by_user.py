"""The arguments of `recommend`, each one value for all or a mapping by user, as the fields of each user's request."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from dlan_tf.errors import InputError, check_choice
from dlan_tf.inference.arguments import ARGUMENTS, Request, distinct_ids, unix_seconds


class ArgumentsByUser:
    """Takes `at`, and those of `ARGUMENTS`. `zone` is that of an `at` which names none; with `None` it is refused."""

    def __init__(self, users: Sequence[str], zone: str | None, **arguments: Any) -> None:
        def time_fields(name: str, at: Any) -> Request:
            return {"query_time": unix_seconds(at, zone), "is_now": isinstance(at, str) and at == "now"}

        self._users = users
        self._for_all: Request = {}
        self._by_user: dict[str, Request] = {}
        for name, value in arguments.items():
            check_choice("argument", name, ["at", "users", *ARGUMENTS])
            self._add(name, value, time_fields if name == "at" else ARGUMENTS[name].fields)
        for name, field in (("accuracy_m", "accuracy_m"), ("radius_km", "radius_m")):
            if self.values(field) and arguments.get("near") is None:
                raise InputError(f"{name} needs a centre. Give near, a latitude and a longitude, too.")

    def _add(self, name: str, value: Any, fields: Callable[[str, Any], Request]) -> None:
        if isinstance(value, pd.Series):
            # A column of ids is one list for all. A series of lists, or of single values of any other kind, is by user.
            is_one_list = name != "at" and ARGUMENTS[name].is_list and not value.map(pd.api.types.is_list_like).any()
            value = value if is_one_list else value.to_dict()
        if not isinstance(value, Mapping):
            self._for_all |= {} if value is None else fields(name, value)
            return
        by_user = {distinct_ids(f"the users of {name}", user)[0]: own for user, own in value.items()}
        if by_user and self._users and by_user.keys().isdisjoint(self._users):
            raise InputError(
                f'{name} is a mapping by user, but "{next(iter(by_user))}" and its other keys are no users here.'
            )
        for user, own in by_user.items():
            self._by_user.setdefault(user, {}).update({} if own is None else fields(f'{name} of user "{user}"', own))

    def values(self, field: str) -> list[Any]:
        """What the arguments have put in a field, for any user."""
        return [request[field] for request in (self._for_all, *self._by_user.values()) if field in request]

    def of(self, user: str) -> Request:
        request = self._for_all | self._by_user.get(user, {})
        if "latitude" not in request:  # others have a position, and this user has none
            return {name: value for name, value in request.items() if name not in ("accuracy_m", "radius_m")}
        if "accuracy_m" not in request and "radius_m" not in request:
            raise InputError("near needs a distance. Give accuracy_m, for evidence, or radius_km, for a limit.")
        return request
