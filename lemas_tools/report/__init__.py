"""The self-contained HTML page of `lemas eval --html`."""
