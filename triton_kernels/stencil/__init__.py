"""The taps, borders and register helpers that the filters and the level engine share."""
