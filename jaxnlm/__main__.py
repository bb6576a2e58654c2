"""`python -m jaxnlm`."""

from ._cli.main import main

main()
