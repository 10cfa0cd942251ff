"""`lemas train edit`: LEMAS-Edit's masked spans of codec tokens."""

from lemas_tools.training.edit.objective import EditObjective

OBJECTIVE = EditObjective
