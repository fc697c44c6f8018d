"""`python -m lockstep_ccl` is the lockstep command, for when pip's scripts are not on the path."""

from . import main

main()
