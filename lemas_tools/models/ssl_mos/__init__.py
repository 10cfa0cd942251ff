"""SingMOS-Pro, Sheet and UTMOS: opinion score predictors on self-supervised backbones."""
