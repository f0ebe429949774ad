"""One tensor: its card, its explorer, its plot and its widget."""
