"""`python -m jaxnlm`."""

from .cli.main import main

main()
