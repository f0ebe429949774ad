"""Reading and writing tensor files. One module for each format; none ever runs a file's code."""
