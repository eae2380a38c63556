"""The programs that people run: the command line, the worker and the demo."""
