"""Song covers: stem separation, gating, take selection and remixing."""
