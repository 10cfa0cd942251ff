"""`lemas train sing`: SoulX-Singer's flow, from notes or a melody."""

from lemas_tools.training.sing.objective import SingObjective

OBJECTIVE = SingObjective
