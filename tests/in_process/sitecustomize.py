"""Python imports this at its start. With it, the commands and kernels that a test starts do their own jobs too."""

from nbs.in_process import for_notebooks

for_notebooks([])
