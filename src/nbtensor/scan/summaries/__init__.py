"""From a finished scan to a `Summary`, and to the overview that a card draws."""
