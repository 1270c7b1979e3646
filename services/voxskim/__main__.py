"""`python -m voxskim`."""

from voxskim.cli.main import main

main()
