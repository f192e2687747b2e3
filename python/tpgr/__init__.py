"""An interactive recommender that learns from an interaction log and adapts to each user's feedback.

Example:
    >>> model = tpgr.train("ratings.csv")
    >>> session = model.session()
    >>> best = session.recommend(k=5)[0]
    >>> session.feedback(best.item, 5)

An argument of the type `Table` is a path, a pandas or Polars data frame, an Arrow table, a dict of
columns or a SciPy sparse matrix. Where only item ids are needed, it may also be an iterable of ids.
"""

from ._core import InputError, Progress, Recommendation
from ._core import version as __version__
from ._export import export_log
from ._model import Model, load
from ._off_policy import estimate_off_policy
from ._policy import Policy, TrainingRows
from ._reports import Note, Report
from ._session import Filter, Session
from ._study import Study, compare
from ._training import inspect, train
from ._tree_policy import TreePolicy, train_policy

evaluate = Model.evaluate
update = Model.update

__all__ = [
    "Filter",
    "InputError",
    "Model",
    "Note",
    "Policy",
    "Progress",
    "Recommendation",
    "Report",
    "Session",
    "Study",
    "TrainingRows",
    "TreePolicy",
    "__version__",
    "compare",
    "estimate_off_policy",
    "evaluate",
    "export_log",
    "inspect",
    "load",
    "train",
    "train_policy",
    "update",
]
