"""Python imports this at its start. With it, what a test starts is quick to start, and does its own jobs."""

from warm import hand_over

hand_over()

from nbs.in_process import for_notebooks  # noqa: E402

for_notebooks([])
