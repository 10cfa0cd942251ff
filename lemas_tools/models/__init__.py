"""One subpackage for each model, and the registry, downloads and checkpoint readers that they share."""
