"""SoulX-Singer: singing synthesis and voice conversion."""
