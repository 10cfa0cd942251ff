"""Writers of model directories with reproducible random weights, in the released layouts."""
