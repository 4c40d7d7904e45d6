"""Long formulas on long arrays: a tile of elements at a time, in stages. See docs/architecture.md."""
