"""SwiftF0: light pitch tracking."""
