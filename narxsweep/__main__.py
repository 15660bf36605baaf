"""`python -m narxsweep`."""

from narxsweep.cli.app import main

main()
