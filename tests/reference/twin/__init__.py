"""hvo's models again, written from the papers in PyTorch's stock modules, with padded batches.

A twin takes the settings of a run's model.json and the run's model/ folder. A batch is a list of examples, each with
`steps` as they are shown and their `truth`; a step has `tokens`, `features` and `pixels`.
"""

from .pairwise import Pairwise
from .trainer import Trainer
from .vota import Vota

__all__ = ["Pairwise", "Trainer", "Vota"]
