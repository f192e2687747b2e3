from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, SupportsFloat, cast

from . import _core
from ._columns import is_keyed_series
from ._core import InputError, Recommendation
from ._options import encode_context
from ._reports import emit_notes
from ._tables import get_sparse_entries, is_sparse
from ._types import Context, History, Id, Table, Time, Where

if TYPE_CHECKING:
    from ._model import Model


class Filter:
    """A set of eligible items, from `Model.filter`. Sessions and threads of that model may share it."""

    __slots__ = ("_model", "_native", "_notes", "_rules")

    def __init__(self, model: Model, rules: dict[str, Any]) -> None:
        self._model = model
        # The returned rules hold copies of the ids, because the caller's files and lists may change.
        self._native, self._rules, self._notes = model._native.filter(rules)

    @property
    def eligible_items(self) -> int:
        """The number of items that pass every rule."""
        return self._native.eligible_items()

    def __reduce__(self) -> tuple[Any, ...]:
        return Filter, (self._model, self._rules)

    def __repr__(self) -> str:
        return f"<tpgr.Filter: {self.eligible_items} eligible items>"


def check_filter(filter: object, model: Model, exclude: object, only: object, where: object) -> None:
    """Raises an error unless `filter` is a Filter of `model` and the other rules are None."""
    if not isinstance(filter, Filter):
        raise TypeError(f"filter has type {type(filter).__name__}; make one with Model.filter, or use where=")
    if exclude is not None or only is not None or where is not None:
        raise InputError("filter comes with other rules; put them all in one Model.filter")
    if filter._model._native is not model._native:
        raise InputError("this filter was made by another model; make one with this model")


def _read_sparse_row(row: Any) -> list[tuple[int, float]]:
    if row.shape[:-1] not in ((), (1,)):
        raise TypeError(f"history has the shape {row.shape}; give one row, or use Model.recommend")
    entries = get_sparse_entries(row)
    return list(zip(entries.col.tolist(), entries.data.astype(float).tolist(), strict=True))


class Session:
    """One user's state, from `Model.session`.

    Threads may share a session. `copy.copy` returns an independent copy. A pickled session includes its
    model, so store each user's events instead if there are many.
    """

    __slots__ = ("_model", "_native")

    def __init__(self, model: Model, history: History | None = None, seed: int | None = None) -> None:
        if seed is not None and not 0 <= seed < 2**64:
            raise InputError(f"seed is {seed}; give a number from 0 to 2**64 - 1")
        self._model = model
        self._native = _core.Session(model._native, seed)
        if history is None:
            return
        if not isinstance(history, list):
            if is_sparse(history):
                history = _read_sparse_row(history)
            # Iterating over these would yield characters, column names or matrix rows.
            is_misleading = isinstance(history, str | bytes) or len(getattr(history, "shape", ())) > 1
            if is_misleading or not isinstance(history, Iterable):
                raise TypeError(
                    f"history has type {type(history).__name__}; give a list of ids, or pairs such as "
                    'zip(frame["item"], frame["rating"]). Model.recommend takes tables and files'
                )
            if isinstance(history, Mapping) or is_keyed_series(history):
                history = cast("Mapping[Any, Any]", history).items()
        if unknown_count := self._native.replay(history):
            emit_notes([f"history rows skipped because their item is unknown to the model: {unknown_count}"])

    def recommend(
        self,
        k: int = 10,
        *,
        filter: Filter | None = None,
        exclude: Table = None,
        only: Table = None,
        where: Where | None = None,
        repeats: bool = False,
        explore: float = 0.0,
        time: Time | None = None,
        context: Context | None = None,
    ) -> list[Recommendation]:
        """Returns the best items for this user.

        Args:
            k: Number of items to return.
            filter: A filter from `Model.filter`. It cannot be combined with the next three arguments.
            exclude: As for `Model.filter`. The filter is rebuilt on each call.
            only: As for `Model.filter`.
            where: As for `Model.filter`.
            repeats: Allow items that have received feedback.
            explore: Probability that a position is sampled from the policy instead of chosen greedily.
            time: The time of the request, as for `feedback`. By default, it follows the latest data.
            context: What is known about the user or the request, such as `{"country": "DE", "age": 25}`.
                It applies to this call alone. An unseen value counts as missing.

        Returns:
            `k` recommendations, best first, or fewer if fewer items are eligible.

        Raises:
            InputError: An argument is out of range, a context key is unknown, or `filter` belongs to another
                model.
        """
        if filter is not None:
            check_filter(filter, self._model, exclude, only, where)
        elif exclude is not None or only is not None or where is not None:
            filter = self._model.filter(exclude=exclude, only=only, where=where)
        native_filter = None if filter is None else filter._native
        encoded_context = None if context is None else encode_context(context)
        return self._native.recommend(k, native_filter, repeats, explore, time, encoded_context)

    def feedback(self, item: Id, rating: SupportsFloat | None, *, time: Time | None = None) -> None:
        """Updates the session with the user's reaction to an item.

        Repeated feedback on an item is merged: a rating replaces the earlier one, counts are summed, the
        event with the largest magnitude is kept, and None leaves an earlier value unchanged. Repeats other
        than ratings also stay in the session's event sequence.

        Args:
            item: The item's id.
            rating: A value on the scale of the training data, or None if the user did not react.
            time: When it happened: Unix seconds, a datetime or ISO 8601 text. The default zone is UTC.
                Without a time, the feedback follows the latest data.

        Raises:
            InputError: `item` is unknown, `rating` is outside the scale, or `time` is invalid. The session
                is then unchanged.
        """
        self._native.feedback(item, rating, time)

    @property
    def history(self) -> list[tuple[Any, float | None]]:
        """The (item, merged rating) pairs in order of first feedback. `Model.session` accepts them."""
        return self._native.get_history()

    def __reduce__(self) -> tuple[Any, ...]:
        return Session, (self._model,), self._native.get_state()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        # A pickle of release 0.1 has no sequence, and passes its history to the constructor.
        seed, list_count, *sequence = state
        if sequence:
            self._native.restore_sequence(*sequence)
        self._native.resume(seed, list_count)
