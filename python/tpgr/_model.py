from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._core import InputError
from ._keywords import EstimateKeywords, RecommendKeywords, UpdateKeywords
from ._options import document_options, encode_options
from ._progress import ProgressDisplay
from ._reports import Report, emit_notes, make_report
from ._session import Filter, Session, check_filter
from ._tables import require_data
from ._types import History, Id, Path, ProgressOption, Table, Where

_EXAMPLES_PER_NODE = 3


class Model:
    """A trained recommender, from `train` or `load`.

    A model is immutable, so threads may share it. `item in model` tests whether an id is in its catalog.
    A pickled model includes its users' data.

    Attributes:
        report: The report of the `train` or `update` call that returned it. None for a loaded model.
    """

    __slots__ = ("__weakref__", "_native", "report")

    def __init__(self, native: _core.Model, report: Report | None = None) -> None:
        self._native = native
        self.report = report

    def save(self, path: Path, *, force: bool = False) -> None:
        """Writes the model to `path`, and its users' data to `path` + ".users".

        If the call fails, both existing files stay intact.

        Args:
            path: The model file to write.
            force: Skip the checks that are listed under Raises.

        Raises:
            InputError: `path` is not a model file, or another writer has replaced it since the model that
                this one was updated from was loaded.
        """
        self._native.save(path, force)

    def info(self) -> Report:
        """Returns the model's size, kind of feedback and training options, like `tpgr inspect`."""
        return Report(self._native.info())

    def tree(self, levels: int | None = None) -> dict[str, Any]:
        """Returns the item tree.

        Args:
            levels: Number of levels to include below the root. None or 0 includes all of them.

        Returns:
            Nested dicts with the keys `size`, `items` and `children`. A node on the last level of the tree
            lists all of its items. Any other node lists the three with the highest reward.

        Raises:
            InputError: `levels` is negative.
        """
        if levels is not None and levels < 0:
            raise InputError(f"levels is {levels}; give a number of at least 0")
        return self._native.tree(levels or sys.maxsize, _EXAMPLES_PER_NODE)

    def session(self, history: History | None = None, *, seed: int | None = None) -> Session:
        """Starts a session for one user.

        Args:
            history: The user's past interactions, oldest first: liked ids, (id, rating) pairs,
                (id, rating, time) triples, a dict of ratings by id, a pandas Series with a named index, or
                one row of a sparse users x items matrix. Unknown items are skipped with a `Note` warning.
            seed: Seed for exploration. Random by default.

        Returns:
            A session that has replayed `history`.

        Raises:
            InputError: A rating is outside the model's scale, a time is invalid, or `seed` is not in
                [0, 2**64).
            TypeError: `history` has none of these forms.
        """
        return Session(self, history, seed)

    def filter(
        self,
        *,
        exclude: Table = None,
        only: Table = None,
        where: Where | None = None,
        item_columns: str | Mapping[str, str | int | None] | None = None,
        skip_bad_rows: bool = False,
    ) -> Filter:
        """Builds a reusable filter. An item is eligible if it passes every rule.

        Args:
            exclude: Ids to leave out, or a UTF-8 file of them. For another encoding, pass the ids.
            only: Ids to choose from, in the same forms.
            where: Required attribute values, such as `{"genre": ["Jazz", "Soul"]}` or `"genre=Jazz|Soul"`.
            item_columns: The id column of `exclude` and `only`, such as `{"id": "sku"}`.
            skip_bad_rows: Skip malformed rows of `exclude` and `only` instead of raising an error.

        Returns:
            A filter for this model. It holds the ids, so later changes to the inputs do not affect it.

        Raises:
            InputError: A file cannot be read, or `where` names an unknown attribute.
        """
        rules = {"exclude": exclude, "only": only, "where": where}
        read_options = {"item_columns": item_columns, "skip_bad_rows": skip_bad_rows}
        item_filter = Filter(self, encode_options(rules | read_options))
        emit_notes(item_filter._notes)
        return item_filter

    @document_options("Recommend", "Read")
    def recommend(
        self, history: Table = None, *, filter: Filter | None = None, **options: Unpack[RecommendKeywords]
    ) -> dict[str, NDArray[Any]]:
        """Recommends items to many users at once, on all cores.

        Args:
            history: A table with a row for each user and item. None stands for one new user.
            filter: A filter from `Model.filter`. It cannot be combined with `exclude`, `only` or `where`.

        Returns:
            A dict of the arrays `user`, `rank`, `item`, `score`, `probability` and, if the model has
            titles, `title`. `pandas.DataFrame`, `polars.DataFrame` and `pyarrow.table` accept it.

        Raises:
            InputError: `history` or an option is invalid, or `filter` belongs to another model.
        """
        encoded = encode_options({"history": history, **options})
        if filter is not None:
            check_filter(filter, self, encoded.get("exclude"), encoded.get("only"), encoded.get("where"))
            encoded |= filter._rules
        columns, values, notes = self._native.recommend(encoded)
        emit_notes(notes)
        return columns | {name: _to_id_array(*distinct)[columns[name]] for name, distinct in values.items()}

    @document_options("Evaluate", "Estimate", "Read")
    def evaluate(
        self, data: Table = None, *, against: Model | Path | None = None, **options: Unpack[EstimateKeywords]
    ) -> Report:
        """Evaluates the model on held-out users (`data`) or on logged decisions (`log`).

        Args:
            data: An interaction log. Its users that the model was not trained on are simulated, and the
                result is compared with a fixed list. With `split="next-item"` or `split_date`, users' next
                items are predicted from their past instead, and the report has them under `next_item`.
            against: With `log`, the incumbent model or its path. The report's `promote` then says whether
                this model should replace it.

        Returns:
            A report of the metrics. With `log`, it has off-policy `estimates` of the reward per impression,
            or a `refusal` that explains why the log supports none.

        Raises:
            InputError: The data or an option is invalid.
            TypeError: Neither `data` nor `log` is given.
        """
        if options.get("log") is None:
            require_data(data)
        incumbent = against if against is None or isinstance(against, Model) else load(against)
        native = None if incumbent is None else incumbent._native
        return make_report(_core.evaluate(self._native, data, native, encode_options(options)))

    @document_options("Update", "Read")
    def update(self, *, progress: ProgressOption = None, **options: Unpack[UpdateKeywords]) -> Model:
        """Adds or removes items, or learns from new interactions or a decision log.

        Args:
            progress: As for `train`.

        Returns:
            A new model, whose `report` counts the changes. This model is unchanged.

        Raises:
            InputError: An input or an option is invalid, or `data` is given and the users file is missing.
        """
        with ProgressDisplay(progress) as display:
            native, rendered = _core.update(self._native, encode_options(options), display.callback)
        return Model(native, make_report(rendered))

    def __contains__(self, item: Id) -> bool:
        return self._native.has_item(item)

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            users_content = self._native.users_to_bytes()
        except InputError:
            # A model with a mismatched or damaged users file still recommends, also in a worker process.
            users_content = b""
        return _from_bytes, (self._native.to_bytes(), self.report, users_content)

    def __copy__(self) -> Model:
        return self

    def __deepcopy__(self, memo: object) -> Model:
        return self

    def __repr__(self) -> str:
        return "<tpgr.Model: {items} items, learned from {users} users' {feedback}>".format_map(self.info())


def load(path: Path) -> Model:
    """Reads a model file into memory and verifies its checksum.

    Args:
        path: A file from `Model.save` or `tpgr train`. `path` + ".users" is read only when needed.

    Returns:
        The model.

    Raises:
        InputError: The file is missing, corrupt or not a model.
    """
    return Model(_core.Model.load(path))


def _from_bytes(content: bytes, report: Report | None, users_content: bytes = b"") -> Model:
    """Stored pickles refer to this function by its module and name."""
    return Model(_core.Model.from_bytes(content, users_content), report)


def _to_id_array(values: list[Any], are_integers: bool) -> NDArray[Any]:
    if are_integers:
        for dtype in (np.int64, np.uint64):
            if (
                np.iinfo(dtype).min <= min(values, default=0)
                and max(values, default=0) <= np.iinfo(dtype).max
            ):
                return np.array(values, dtype)
    return np.array(values, object)
