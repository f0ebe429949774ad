"""Text and HTML from those facts: cards, tables and trees. Standard library only."""
