"""The pure-Python core: facts about tensors, and their text and HTML."""
