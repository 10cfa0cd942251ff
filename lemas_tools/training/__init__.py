"""The trainer, and the objective of each kind of model."""
